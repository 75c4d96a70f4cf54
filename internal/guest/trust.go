package guest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// trustFiles are where a guest keeps CA certificates.
type trustFiles struct {
	bundle string
	// added holds those that Lull put in the bundle, where update-ca-certificates finds
	// them, and so that they can be taken out again.
	added string
	// stamp names the host's certificates that the bundle has, and the bundle's size then.
	stamp string
}

var trust = trustFiles{link.TrustBundle, "/usr/local/share/ca-certificates/lull-host.crt", "/etc/ssl/lull-host.stamp"}

func (t trustFiles) stampFor(sum string) string {
	var st unix.Stat_t
	_ = unix.Stat(t.bundle, &st)
	return fmt.Sprintln(sum, st.Size)
}

func (t trustFiles) wanted(f *link.Fittings) bool {
	if f == nil || f.TrustSum == "" || f.TrustFollows {
		return false
	}
	stamp, _ := readSmallFile(t.stamp)
	return string(stamp) != t.stampFor(f.TrustSum)
}

// follow leaves the bundle with its own certificates and all of the host's, and none that
// only an earlier host had. It streams, since a new sandbox waits for it and fresh memory is slow.
func (t trustFiles) follow(sum string, host io.Reader) error {
	if err := t.withdraw(); err != nil {
		return err
	}
	present := map[uint64]bool{}
	if info, err := os.Stat(t.bundle); err != nil {
		if err := putFile(t.bundle, nil); err != nil {
			return err
		}
	} else if !info.Mode().IsRegular() {
		return errors.New(t.bundle + " is not a regular file")
	}
	bundle, err := os.OpenFile(t.bundle, os.O_RDWR|os.O_APPEND|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = bundle.Close() }()
	var added []byte
	err = errors.Join(
		eachCertificate(bundle, func(id uint64, _ []byte) { present[id] = true }),
		eachCertificate(host, func(id uint64, text []byte) {
			if !present[id] {
				present[id], added = true, append(append(added, text...), '\n')
			}
		}),
	)
	if err == nil && len(added) > 0 {
		if err = putFile(t.added, added); err == nil {
			err = appendWhole(bundle, added)
		}
	}
	if err != nil {
		return err
	}
	return putFile(t.stamp, []byte(t.stampFor(sum)))
}

// appendWhole adds lines to f, or nothing: half a certificate spoils a bundle.
func appendWhole(f *os.File, lines []byte) error {
	size, err := f.Seek(0, io.SeekEnd)
	if last := []byte{'\n'}; err == nil && size > 0 {
		if _, err = f.ReadAt(last, size-1); last[0] != '\n' {
			lines = append([]byte{'\n'}, lines...)
		}
	}
	if err != nil {
		return err
	}
	if _, err = f.Write(lines); err != nil {
		_ = f.Truncate(size)
	}
	return err
}

// withdraw takes out of the bundle what Lull added before.
func (t trustFiles) withdraw() error {
	added, _ := readSmallFile(t.added)
	if len(added) == 0 {
		return nil
	}
	bundle, err := readSmallFile(t.bundle)
	if err != nil {
		return err
	}
	_ = eachCertificate(bytes.NewReader(added), func(_ uint64, text []byte) {
		bundle = bytes.Replace(bundle, append(bytes.Clone(text), '\n'), nil, 1)
	})
	if err := putFile(t.bundle, bundle); err != nil {
		return err
	}
	return os.Remove(t.added)
}

var certificateSeed = maphash.MakeSeed()

// eachCertificate gives each PEM certificate an id that its line breaks do not change.
func eachCertificate(r io.Reader, each func(id uint64, text []byte)) error {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	buf := buffers.Get().(*[link.MaxMessage]byte)
	defer buffers.Put(buf)
	parts := bufio.NewScanner(r)
	parts.Buffer(buf[:], 16<<20)
	parts.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.Index(data, []byte(end)); i >= 0 {
			return i + len(end), data[:i+len(end)], nil
		}
		return 0, nil, nil
	})
	var id maphash.Hash
	id.SetSeed(certificateSeed)
	for parts.Scan() {
		if start := bytes.LastIndex(parts.Bytes(), []byte(begin)); start >= 0 {
			id.Reset()
			for line := range bytes.Lines(parts.Bytes()[start:]) {
				_, _ = id.Write(bytes.TrimSpace(line))
			}
			each(id.Sum64(), parts.Bytes()[start:])
		}
	}
	return parts.Err()
}
