package dockerfile

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/moby/go-archive/compression"
	"github.com/ulikunitz/xz"
)

// unpack copies the files in name, if that is a tar. Its contents decide, and not its name.
func (c copying) unpack(ctx context.Context, sandbox Sandbox, from source, name string) (unpacked bool, err error) {
	file, _, err := openTop(from, name)
	if err != nil {
		return false, err
	}
	plain, err := decompress(bufio.NewReader(file))
	if err != nil {
		return false, nil //nolint:nilerr // It only began as a compressed file does.
	}
	defer func() { _ = plain.Close() }()
	archive := tar.NewReader(plain)
	first, err := archive.Next()
	if err != nil {
		return false, nil //nolint:nilerr // It is no tar.
	}
	return true, c.putTree(ctx, sandbox, &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}, func() (header *tar.Header, _ io.Reader, err error) {
		if header, first = first, nil; header == nil {
			if header, err = archive.Next(); err != nil && err != io.EOF { //nolint:errorlint // Next returns it bare.
				err = fmt.Errorf("%s: %w", name[1:], err)
			}
		}
		return header, archive, err
	})
}

// decompress does without the library's own function, which runs programs from the host's PATH.
func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	start, _ := r.Peek(10)
	switch compression.Detect(start) {
	case compression.Gzip:
		return gzip.NewReader(r)
	case compression.Bzip2:
		return io.NopCloser(bzip2.NewReader(r)), nil
	case compression.Xz:
		plain, err := xz.NewReader(r)
		return io.NopCloser(plain), err
	case compression.Zstd:
		plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	default:
		return io.NopCloser(r), nil
	}
}
