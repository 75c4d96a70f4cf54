package ram

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
)

const size = 8 << 20

func create(t *testing.T) File {
	path := filepath.Join(t.TempDir(), "ram")
	OK(t, Create(path, size))
	f := Must(Open(path, os.O_RDWR))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// mapped maps f as QEMU does, in this process.
func mapped(t *testing.T, f File) ([]byte, Mapping) {
	memory := Must(unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE))
	pagemap, mem := Must(os.Open("/proc/self/pagemap")), Must(os.Open("/proc/self/mem"))
	t.Cleanup(func() { _, _, _ = unix.Munmap(memory), pagemap.Close(), mem.Close() })
	return memory, Mapping{pagemap, mem, int64(uintptr(unsafe.Pointer(&memory[0])))}
}

// counted counts what is read, and fails once that passes a limit.
type counted struct {
	io.ReaderAt
	read  atomic.Int64
	limit int64
}

func (c *counted) ReadAt(p []byte, offset int64) (int, error) {
	if c.read.Add(int64(len(p))) > c.limit {
		return 0, unix.EIO
	}
	return c.ReaderAt.ReadAt(p, offset)
}

func TestTheFileFollowsAnyWritesFreesAndFailures(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 1))
		f, want := create(t), make([]byte, size)
		memory, m := mapped(t, f)
		for range 60 {
			start := random.IntN(size)
			end := min(size, start+random.IntN(1<<random.IntN(21)))
			switch random.IntN(8) {
			case 0:
				start &^= 1<<20 - 1
				OK(t, unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(start), 1<<20))
				OK(t, unix.Madvise(memory[start:][:1<<20], unix.MADV_DONTNEED))
				clear(want[start:][:1<<20])
			case 1:
				failing := m
				failing.Memory = &counted{ReaderAt: m.Memory, limit: int64(end - start)}
				_ = f.Update(t.Context(), failing)
			case 2:
				OK(t, f.Update(t.Context(), m))
				Equal(t, Must(f.Verify(t.Context())), true)
				Equal(t, bytes.Equal(Must(io.ReadAll(io.NewSectionReader(f, 0, size))), want), true)
				memory, m = mapped(t, f)
			default:
				data := bytes.Repeat([]byte{byte(random.IntN(3))}, end-start)
				copy(memory[start:], data)
				copy(want[start:], data)
			}
			Equal(t, bytes.Equal(memory, want), true)
		}
	}
}

func TestOnlyChangedPagesAreCopiedAndDamageShows(t *testing.T) {
	f := create(t)
	memory, m := mapped(t, f)
	copy(memory, bytes.Repeat([]byte("full"), size/4))
	OK(t, f.Update(t.Context(), m))

	memory, m = mapped(t, f)
	Equal(t, bytes.Count(memory, []byte("full")), size/4)
	memory[0], memory[size-1] = 1, 1
	reads := &counted{ReaderAt: m.Memory, limit: size}
	m.Memory = reads
	OK(t, f.Update(t.Context(), m))
	Equal(t, reads.read.Load(), 2*pageSize)
	Equal(t, Must(f.Verify(t.Context())), true)
	OK(t, unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, pageSize, pageSize))
	Equal(t, Must(f.Verify(t.Context())), false)
}
