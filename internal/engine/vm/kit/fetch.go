package kit

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lull/internal/debian"
)

// kmod opens liblzma as it runs, and does not depend on it.
const packageNames = "qemu-system-x86,e2fsprogs,kmod,liblzma5,linux-image-cloud-amd64"

// fetch unpacks in dir the files of Debian's packages that a kit may need.
func fetch(ctx context.Context, dir string, progress func(string)) error {
	r, w := io.Pipe()
	both, ctx := errgroup.WithContext(ctx)
	// Each side ends the pipe quietly, so that the first error is the cause.
	context.AfterFunc(ctx, func() { _ = r.Close() })
	both.Go(func() error {
		order := debian.Order{Suite: suite, Options: []string{"--variant=extract", "--include=" + packageNames}, Retry: "try again"}
		if err := debian.Bootstrap(ctx, order, w, progress); err != nil {
			return err
		}
		return w.Close()
	})
	both.Go(func() error { return unpack(r, dir) })
	return both.Wait()
}

func mayNeed(name string) bool {
	return path.Dir(name) == libraries || strings.HasPrefix(name, modules+"/") || strings.HasPrefix(name, kernelPrefix) ||
		name == debianFormatDefaults || slices.Contains(hostPrograms, name) || slices.Contains(firmware, name) || name == kmod || name == e2fsck
}

func unpack(input io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for entries := tar.NewReader(input); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, input)
			return err
		} else if err != nil {
			return err
		}
		if name := path.Clean(header.Name); mayNeed(name) {
			if err := unpackEntry(root, name, header, entries); err != nil {
				return err
			}
		}
	}
}

func unpackEntry(root *os.Root, name string, header *tar.Header, contents io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		if target := path.Clean(header.Linkname); mayNeed(target) {
			return root.Link(target, name)
		}
	case tar.TypeReg:
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, contents)
		return errors.Join(err, f.Close())
	}
	return nil
}
