package gitguard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Git trusts the paths in its index, so `git restore .` would write one that leads
// into .git, or out of the folder. Git also reads a damaged index as far as it can.
// So this file reads one as loosely as git does, and asks only where it leads.

const (
	sha1Size, sha256Size = 20, 32
	maxIndex             = 128 << 20
	maxIndexPath         = 64 << 10
)

var (
	errIndexPath   = errors.New("it lists a path in .git, or outside the repository")
	errIndexSparse = errors.New("it is a sparse index, which cannot be checked")
	errIndexTable  = errors.New("it has the table that index.threads asks for, which cannot be checked")
)

// tableMark starts the extension through which git finds entries by their offsets.
var tableMark = []byte("EOIE\x00\x00\x00\x18")

// indexScan has read the start of an index. An index does not say how long its hashes
// are, so there is a reading for each size.
type indexScan struct {
	size         int64
	last         []byte // too few bytes to hold tableMark
	hasTable     bool
	sha1, sha256 indexReading
}

// fed returns the scan after data, and leaves s as it is.
func (s indexScan) fed(data []byte) indexScan {
	recent := slices.Concat(s.last, data)
	return indexScan{
		size: s.size + int64(len(data)), last: bytes.Clone(recent[max(0, len(recent)-len(tableMark)+1):]), hasTable: s.hasTable || bytes.Contains(recent, tableMark),
		sha1: s.sha1.fed(data, sha1Size), sha256: s.sha256.fed(data, sha256Size),
	}
}

// harm says what is wrong with an index that ends here. Any repository can be made to
// use SHA-1, by removing its settings.
func (s indexScan) harm(usesSHA256 func() bool) error {
	if s.hasTable {
		return errIndexTable
	}
	if err := s.sha1.harm(sha1Size); err != nil {
		return err
	}
	if err := s.sha256.harm(sha256Size); err != nil && usesSHA256() {
		return err
	}
	return nil
}

type indexReading struct {
	unread        []byte
	version, left uint32 // both 0 before the header
	previous      string
	// fatal means that git would give up, before it acted on any entry.
	fatal bool
	found error
}

func (r indexReading) isOver() bool { return r.fatal || r.version != 0 && r.left == 0 }

func (r indexReading) fed(data []byte, hashSize int) indexReading {
	if r.isOver() {
		return r
	}
	const headerSize = 12
	data = slices.Concat(r.unread, data)
	if r.version == 0 && len(data) >= headerSize {
		r.version, r.left = binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
		r.fatal, data = string(data[:4]) != "DIRC" || r.version < 2 || r.version > 4, data[headerSize:]
	}
	for r.version != 0 && !r.isOver() {
		size := r.readEntry(data, hashSize)
		if size == 0 {
			break
		}
		data, r.left = data[size:], r.left-1
	}
	if r.unread = nil; len(data) > 2*maxIndexPath && !r.isOver() {
		r.left, r.found = 0, errIndexPath
	} else if !r.isOver() {
		r.unread = bytes.Clone(data)
	}
	return r
}

func (r indexReading) harm(hashSize int) error {
	// Git maps the file, and so finds zeros after its end.
	if r.version != 0 && !r.isOver() {
		r.readEntry(slices.Concat(r.unread, make([]byte, 2*unknownLength)), hashSize)
	}
	if r.fatal {
		return nil
	}
	return r.found
}

// The parts of an entry's flags.
const (
	unknownLength = 0x0fff
	hasMoreFlags  = 0x4000
	knownMore     = 0x6000
)

// readEntry returns the size of the entry that data starts with, or 0 if it is not all there.
func (r *indexReading) readEntry(data []byte, hashSize int) int {
	const modeAt, hashAt = 24, 40
	at := hashAt + hashSize + 2
	if len(data) < at+2 {
		return 0
	}
	flags := binary.BigEndian.Uint16(data[at-2:])
	if flags&hasMoreFlags != 0 {
		if r.fatal = binary.BigEndian.Uint16(data[at:])&^knownMore != 0; r.fatal {
			return 0
		}
		at += 2
	}
	// In version 4 a path starts as the last one did, less some bytes.
	var kept string
	if r.version == 4 {
		cut, size, whole := readNumber(data[at:])
		if !whole {
			return 0
		}
		// At the first entry git ignores the number.
		at, kept = at+size, r.previous[:uint64(len(r.previous))-min(cut, uint64(len(r.previous)))]
	}
	length := int(flags & unknownLength)
	if length == unknownLength {
		rest := bytes.IndexByte(data[at:], 0)
		if rest < 0 {
			return 0
		}
		length = len(kept) + rest
	}
	end := at + length + 1 - len(kept)
	if r.fatal = end < at; r.fatal {
		return 0
	}
	size := end
	if r.version != 4 {
		size = (end + 7) &^ 7
	}
	if size > len(data) {
		return 0
	}
	// Parts of git go by the length, and others read on to a NUL.
	name := kept + string(data[at:end])
	r.previous = name[:length]
	switch mode := binary.BigEndian.Uint32(data[modeAt:]); {
	case mode == unix.S_IFDIR:
		r.found = errIndexSparse
	case length > maxIndexPath:
		// This entry is taken for the last.
		r.found, r.left = errIndexPath, 1
	case isWritten(mode) && (escapes(r.previous) || name[length] != 0 && escapes(name)):
		r.found = errIndexPath
	}
	return size
}

// readNumber reads seven bits from each byte. Git takes a number that overflows for a
// zero that has no bytes.
func readNumber(data []byte) (n uint64, size int, whole bool) {
	for i, b := range data {
		if n = n<<7 | uint64(b&0x7f); b&0x80 == 0 {
			return n, i + 1, true
		}
		if n++; n == 0 || n>>57 != 0 {
			return 0, 0, true
		}
	}
	return 0, 0, false
}

func isWritten(mode uint32) bool {
	const submodule = 0o160000
	return slices.Contains([]uint32{unix.S_IFREG, unix.S_IFLNK, submodule}, mode&unix.S_IFMT)
}

// escapes reports whether a path leads out of a repository's own files.
func escapes(name string) bool {
	name, _, _ = strings.Cut(name, "\x00")
	if rest, absolute := strings.CutPrefix(name, "/"); absolute {
		// A hash that is misread as a path often starts so, but goes on to no real folder.
		top, _, deeper := strings.Cut(strings.TrimLeft(rest, "/"), "/")
		return (deeper || len(top) > 3) && !strings.ContainsFunc(top, func(r rune) bool { return r < ' ' || r > '~' })
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." || fold(part) == ".git" {
			return true
		}
	}
	return false
}
