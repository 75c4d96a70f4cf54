package image

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"lull/api"
	"lull/internal/engine"
)

// Decompress goes by the first bytes, since media types and file names are often wrong.
func Decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	head, err := buffered.Peek(10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	at := func(offset int, magic string) bool {
		return bytes.HasPrefix(head[min(offset, len(head)):], []byte(magic))
	}
	switch {
	case at(0, "\x1f\x8b\x08"):
		return gzip.NewReader(buffered)
	case at(0, "\x28\xb5\x2f\xfd"), at(0, "\x50\x2a\x4d\x18"):
		// With no goroutines of its own, it needs no closing.
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
	case at(0, "\xfd7zXZ\x00"):
		return xz.NewReader(buffered)
	case at(0, "BZh") && at(4, "1AY&SY"):
		return bzip2.NewReader(buffered), nil
	}
	return buffered, nil
}

// checked returns a reader that ends in an error unless what it read has that digest.
func checked(r io.Reader, want v1.Hash) io.Reader {
	sum, _ := v1.Hasher(want.Algorithm)
	return checker{r, sum, want}
}

type checker struct {
	io.Reader
	sum  hash.Hash
	want v1.Hash
}

func (c checker) Read(p []byte) (int, error) {
	if c.sum == nil {
		return 0, unusable("it has no digest to be checked by")
	}
	n, err := c.Reader.Read(p)
	c.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(c.sum.Sum(nil)) != c.want.Hex {
		err = damaged("its contents do not match its digest, %s", c.want)
	}
	return n, err
}

func damaged(format string, args ...any) error {
	return api.Errorf(api.CodeRefused, format, args...).WithHint("try again; if it fails alike, the image is damaged at its source")
}

// drained reads to the end, and gives nothing but the error that it meets.
type drained struct{ io.Reader }

func (d drained) Read([]byte) (int, error) {
	if _, err := io.Copy(io.Discard, d.Reader); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// Spool is a file on the store's disk that has no name, so nothing is left of it whatever happens.
type Spool struct {
	file *os.File
	dir  string
	size int64
	// checked is how far it is known to have room.
	checked int64
}

// NewSpool returns an empty one in dir.
func NewSpool(dir string) (*Spool, error) {
	file, err := os.CreateTemp(dir, "spool-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return &Spool{file: file, dir: dir}, nil
}

var errTooLarge = unusable("it is larger than the limit of %d GiB", engine.MaxLayerBytes>>30)

func (s *Spool) Write(p []byte) (int, error) {
	if end := s.size + int64(len(p)); end > engine.MaxLayerBytes {
		return 0, errTooLarge
	} else if end > s.checked {
		s.checked = end + 1<<20
		if err := engine.CheckRoom(s.dir, s.checked-s.size); err != nil {
			return 0, err
		}
	}
	n, err := s.file.Write(p)
	s.size += int64(n)
	return n, err
}

// ReadAt implements io.ReaderAt.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) { return s.file.ReadAt(p, offset) }

// Close frees it.
func (s *Spool) Close() error { return s.file.Close() }

func isNoSpace(err error) bool { return errors.Is(err, syscall.ENOSPC) }

// explainNoSpace passes any other error by.
func explainNoSpace(err error) error {
	if !isNoSpace(err) {
		return err
	}
	return api.Errorf(api.CodeNoSpace, "it would fill the store's disk").WithHint("free some space there, as with: lull image prune --all")
}

type readCloser struct {
	io.Reader
	io.Closer
}
