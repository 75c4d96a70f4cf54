// Package ram is the file that a virtual machine's memory is a private mapping of.
//
// The file has the memory's pages, and then a checksum of each. The machine's writes stay in
// memory, so they cost no I/O and cannot meet a full disk. Update copies just those to the file.
package ram

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	sumSize  = 4
)

// File is open.
type File struct {
	*os.File
	// Size is that of the memory.
	Size int64
}

func fileSize(size int64) int64 { return size + size/pageSize*sumSize }

// Create makes the file of a memory that is all zeros.
func Create(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(fileSize(size)), f.Close())
}

// Open opens one with flags.
func Open(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return File{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return File{}, errors.Join(err, f.Close())
	}
	return File{f, info.Size() / (pageSize + sumSize) * pageSize}, nil
}

var (
	zeros   [pageSize]byte
	crcs    = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	zeroCRC = sync.OnceValue(func() uint32 { return crc32.Checksum(zeros[:], crcs()) })
)

// sumOf is 0 for a page of zeros, so that holes match holes.
func sumOf(page []byte) uint32 { return crc32.Checksum(page, crcs()) ^ zeroCRC() }

// sums is the table of checksums.
type sums []byte

func (s sums) at(page int64) uint32       { return binary.LittleEndian.Uint32(s[page*sumSize:]) }
func (s sums) set(page int64, sum uint32) { binary.LittleEndian.PutUint32(s[page*sumSize:], sum) }

func (f File) readSums() (sums, error) {
	table := make(sums, fileSize(f.Size)-f.Size)
	_, err := f.ReadAt(table, f.Size)
	return table, err
}

// holes returns, for each page, whether the file has no block for it.
func (f File) holes() ([]bool, error) {
	hole := make([]bool, f.Size/pageSize)
	for offset := int64(0); offset < f.Size; {
		start, err := unix.Seek(int(f.Fd()), offset, unix.SEEK_HOLE)
		if err != nil {
			return nil, os.NewSyscallError("lseek", err)
		}
		if offset, err = unix.Seek(int(f.Fd()), start, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			offset = f.Size
		} else if err != nil {
			return nil, os.NewSyscallError("lseek", err)
		}
		for page := (start + pageSize - 1) / pageSize; page < min(offset, f.Size)/pageSize; page++ {
			hole[page] = true
		}
	}
	return hole, nil
}

// run is some pages in a row.
type run struct{ first, count int64 }

// maxRun is the most pages that are moved at once.
const maxRun = 256

// runsOf yields the pages, of all that there are, for which wanted holds.
func runsOf(pages int64, wanted func(page int64) bool) iter.Seq[run] {
	return func(yield func(run) bool) {
		for page := int64(0); page < pages; {
			r := run{first: page}
			for ; page < pages && r.count < maxRun && wanted(page); page++ {
				r.count++
			}
			if r.count == 0 {
				page++
			} else if !yield(r) {
				return
			}
		}
	}
}

// Verify reports whether every page matches its checksum.
func (f File) Verify(ctx context.Context) (whole bool, err error) {
	table, err := f.readSums()
	if err != nil {
		return false, err
	}
	hole, err := f.holes()
	if err != nil {
		return false, err
	}
	buffer := make([]byte, maxRun*pageSize)
	for r := range runsOf(int64(len(hole)), func(page int64) bool { return !hole[page] || table.at(page) != 0 }) {
		if _, err := f.ReadAt(buffer[:r.count*pageSize], r.first*pageSize); err != nil || ctx.Err() != nil {
			return false, cmp.Or(err, context.Cause(ctx))
		}
		for i := range r.count {
			if sumOf(buffer[i*pageSize:][:pageSize]) != table.at(r.first+i) {
				return false, nil
			}
		}
	}
	return true, nil
}
