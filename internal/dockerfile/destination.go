package dockerfile

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"

	mode "github.com/tonistiigi/dchapes-mode"

	"lull/internal/link"
)

// destination is where a COPY writes, and how.
type destination struct {
	Path string
	// IsFolder is set if files go into Path even when that does not exist yet.
	IsFolder bool
	// With no Owner or Mode, each file keeps its own.
	Owner, Mode string

	chmod mode.Set
}

// nextEntry returns an entry and its contents, or io.EOF.
type nextEntry func() (*tar.Header, io.Reader, error)

// putFile writes a file at Path, or in it if that is a folder.
func (d destination) putFile(ctx context.Context, sandbox Sandbox, header *tar.Header, contents io.Reader) error {
	parent := path.Dir(d.Path)
	if d.IsFolder {
		parent = d.Path
	}
	if err := (folder{parent, d.Owner}).apply(ctx, nil, sandbox); err != nil {
		return err
	}
	return d.send(ctx, sandbox, header.Name, func() (*tar.Header, io.Reader, error) {
		only := header
		if header = nil; only == nil {
			return nil, nil, io.EOF
		}
		return only, contents, nil
	})
}

// putTree writes entries in the folder Path. If that is missing, it is made like top.
func (d destination) putTree(ctx context.Context, sandbox Sandbox, top *tar.Header, next nextEntry) error {
	mkdir := link.Files{Op: link.FileMkdir, Path: []byte(d.Path), User: d.Owner, Mode: new(uint32(d.modeOf(top)))}
	if _, err := sandbox.Change(ctx, mkdir, nil); err != nil {
		return err
	}
	return d.send(ctx, sandbox, "", next)
}

// send returns only when it has done with next.
func (d destination) send(ctx context.Context, sandbox Sandbox, top string, next nextEntry) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := d.write(w, next)
		w.CloseWithError(err)
		written <- err
	}()
	_, err := sandbox.Change(ctx, link.Files{Op: link.FileUnpack, Path: []byte(d.Path), Top: []byte(top), User: d.Owner, ForImage: true}, r)
	_ = r.Close()
	if unread := <-written; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return unread
	}
	return err
}

func (d destination) write(w io.Writer, next nextEntry) error {
	buffered := bufio.NewWriterSize(w, link.MaxMessage)
	archive, buf := tar.NewWriter(buffered), make([]byte, link.MaxMessage)
	for {
		h, contents, err := next()
		if errors.Is(err, io.EOF) {
			return errors.Join(archive.Close(), buffered.Flush())
		} else if err != nil {
			return err
		}
		header := &tar.Header{Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname, Mode: d.modeOf(h), Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime}
		switch h.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse:
			header.Typeflag, header.Size = tar.TypeReg, h.Size
		case tar.TypeDir, tar.TypeSymlink, tar.TypeLink:
		default:
			continue
		}
		if err = archive.WriteHeader(header); err == nil && header.Size > 0 {
			_, err = io.CopyBuffer(archive, contents, buf)
		}
		if err != nil {
			return err
		}
	}
}

func (d destination) modeOf(header *tar.Header) int64 {
	if d.Mode == "" {
		return header.Mode & 0o7777
	}
	changed := d.chmod.Apply(header.FileInfo().Mode())
	bits := int64(changed.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if changed&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
