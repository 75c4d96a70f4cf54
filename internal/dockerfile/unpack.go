package dockerfile

import (
	"archive/tar"
	"context"
	"fmt"
	"io"

	"lull/internal/image"
)

// unpack copies the files in name, if that is a tar. Its contents decide, and not its name.
func (c copying) unpack(ctx context.Context, sandbox Sandbox, from source, name string) (unpacked bool, err error) {
	file, _, err := openTop(from, name)
	if err != nil {
		return false, err
	}
	plain, err := image.Decompress(file)
	if err != nil {
		return false, nil //nolint:nilerr // It only began as a compressed file does.
	}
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
