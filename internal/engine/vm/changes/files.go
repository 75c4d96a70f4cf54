package changes

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func failure(op, file string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: file, Err: err}
}

func lstat(file string, stat *unix.Stat_t) error {
	return failure("lstat", file, unix.Lstat(file, stat))
}

// sized calls get for a size, and then for the bytes.
func sized(get func([]byte) (int, error)) (string, error) {
	size, err := get(nil)
	if err != nil || size == 0 {
		return "", err
	}
	buffer := make([]byte, size)
	size, err = get(buffer)
	return string(buffer[:max(size, 0)]), err
}

func attributeNames(file string) ([]string, error) {
	list, err := sized(func(b []byte) (int, error) { return unix.Llistxattr(file, b) })
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), failure("list the attributes of", file, err)
}

func attribute(file, name string) (string, error) {
	value, err := sized(func(b []byte) (int, error) { return unix.Lgetxattr(file, name, b) })
	return value, failure("read an attribute of", file, err)
}

// span is a part of a file.
type span struct{ start, length int64 }

// maxSpans keeps a file's map within the 1 MiB that Go's reader takes.
const maxSpans = 30_000

// dataSpans returns the parts of f that are not holes. The last may have holes in it.
func dataSpans(f *os.File, size int64) (spans []span, err error) {
	for end := int64(0); end < size; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return nil, err
		}
		if end, err = f.Seek(start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		if len(spans) < maxSpans {
			spans = append(spans, span{start: start})
		}
		last := &spans[len(spans)-1]
		last.length = end - last.start
	}
	return spans, nil
}
