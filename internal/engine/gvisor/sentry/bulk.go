package sentry

import (
	"reflect"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	calls "gvisor.dev/gvisor/pkg/sentry/syscalls/linux"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// One read or write can touch 2 GiB, and not even SIGKILL ends it early. These wrappers do
// one that might not fit a piece at a time. They also answer ENOSPC before files in
// memory fill it, since no kill would free those.

// piece is the most that a call may touch unchecked.
const piece = 1 << 20

// transfer describes a call that takes a descriptor, a buffer and a length.
type transfer struct {
	writes bool
	// vector has a list of buffers, and positioned has an offset next.
	vector, positioned bool
	// flagged has flags last, and an offset that may be -1 for none.
	flagged bool
}

func (l *limiter) wrapSystemCalls() {
	for number, kind := range map[uintptr]transfer{
		unix.SYS_READ:     {},
		unix.SYS_PREAD64:  {positioned: true},
		unix.SYS_READV:    {vector: true},
		unix.SYS_PREADV:   {vector: true, positioned: true},
		unix.SYS_PREADV2:  {vector: true, positioned: true, flagged: true},
		unix.SYS_WRITE:    {writes: true},
		unix.SYS_PWRITE64: {writes: true, positioned: true},
		unix.SYS_WRITEV:   {writes: true, vector: true},
		unix.SYS_PWRITEV:  {writes: true, vector: true, positioned: true},
		unix.SYS_PWRITEV2: {writes: true, vector: true, positioned: true, flagged: true},
	} {
		wrapSystemCall(number, func(stock kernel.SyscallFn) kernel.SyscallFn { return l.limitTransfer(kind, stock) })
	}
	wrapSystemCall(unix.SYS_GETRANDOM, l.limitRandom)
	wrapSystemCall(unix.SYS_FALLOCATE, l.limitAllocation)
	wrapSystemCall(unix.SYS_SENDFILE, l.limitCopy(0, 3))
	wrapSystemCall(unix.SYS_COPY_FILE_RANGE, l.limitCopy(2, 4))
	wrapSystemCall(unix.SYS_SPLICE, l.limitCopy(2, 4))
}

func (l *limiter) limitTransfer(kind transfer, stock kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if !kind.writes && !kind.vector && args[2].SizeT() <= piece {
			return stock(t, number, args)
		}
		file := t.GetFile(args[0].Int())
		if file == nil {
			return stock(t, number, args)
		}
		defer file.DecRef(t)
		fills := kind.writes && inMemory(file) && file.IsWritable()
		if !fills && !neverBlocks(file) || kind.flagged && args[5].Int() != 0 {
			return stock(t, number, args)
		}
		buffers, spare := kind.buffers(t, args), int64(0)
		if fills {
			spare = l.keptFromFiles()
		} else if buffers.NumBytes() <= piece {
			return stock(t, number, args)
		}
		if buffers.NumBytes() == 0 {
			return stock(t, number, args)
		} else if l.promise(buffers.NumBytes(), spare) {
			defer l.promised.Add(-buffers.NumBytes())
			return stock(t, number, args)
		}

		positioned := kind.positioned && (!kind.flagged || args[3].Int64() != -1)
		grows := fills && endsPastFile(t, file, positioned, args[3].Int64(), buffers.NumBytes())
		return l.inPieces(t, buffers, func(buffer hostarch.AddrRange, done uintptr) (uintptr, error) {
			if grows {
				if !l.promiseToFile(int64(buffer.Length())) {
					return 0, linuxerr.ENOSPC
				}
				defer l.promised.Add(-int64(buffer.Length()))
			}
			n, _, err := plainCall(kind.writes, positioned)(t, number, arch.SyscallArguments{args[0], {Value: uintptr(buffer.Start)}, {Value: uintptr(buffer.Length())}, {Value: args[3].Value + done}})
			return n, err
		})
	}
}

func plainCall(writes, positioned bool) kernel.SyscallFn {
	switch {
	case writes && positioned:
		return calls.Pwrite64
	case writes:
		return calls.Write
	case positioned:
		return calls.Pread64
	}
	return calls.Read
}

// buffers returns none for arguments that the call will refuse.
func (kind transfer) buffers(t *kernel.Task, args arch.SyscallArguments) hostarch.AddrRangeSeq {
	if !kind.vector {
		return oneBuffer(t, args[1], args[2])
	}
	if count := int(args[2].Int()); count >= 0 && count <= linux.UIO_MAXIOV {
		if buffers, err := t.CopyInIovecs(args[1].Pointer(), count); err == nil {
			return buffers
		}
	}
	return hostarch.AddrRangeSeq{}
}

func oneBuffer(t *kernel.Task, start, length arch.SyscallArgument) hostarch.AddrRangeSeq {
	if buffer, ok := t.MemoryManager().CheckIORange(start.Pointer(), length.Int64()); ok {
		return hostarch.AddrRangeSeqOf(buffer).TakeFirst(linux.MAX_RW_COUNT)
	}
	return hostarch.AddrRangeSeq{}
}

// neverBlocks reports whether file is a regular one, or a device such as /dev/zero. Any
// other holds little, and a kill ends the wait for more.
func neverBlocks(file *vfs.FileDescription) bool {
	kind := reflect.TypeOf(file.Impl()).Elem()
	return kind.Name() == "regularFileFD" || strings.HasSuffix(kind.PkgPath(), "/memdev")
}

func endsPastFile(t *kernel.Task, file *vfs.FileDescription, positioned bool, offset, length int64) bool {
	if !positioned {
		offset, _ = file.Seek(t, 0, linux.SEEK_CUR)
	}
	stat, _ := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_SIZE})
	return file.StatusFlags()&linux.O_APPEND != 0 || uint64(offset+length) > stat.Size
}

// inPieces calls move until it falls short, or the thread is killed.
func (l *limiter) inPieces(t *kernel.Task, buffers hostarch.AddrRangeSeq, move func(buffer hostarch.AddrRange, done uintptr) (uintptr, error)) (done uintptr, _ *kernel.SyscallControl, _ error) {
	for buffers.NumBytes() > 0 {
		buffer := buffers.TakeFirst(piece).Head()
		if buffer.Length() == 0 {
			buffers = buffers.Tail()
			continue
		}
		n, err := move(buffer, done)
		if done += n; done == 0 {
			return 0, nil, err
		} else if n < uintptr(buffer.Length()) {
			break
		}
		if buffers = buffers.DropFirst(int(n)); !l.mayGoOn(t) {
			break
		}
	}
	return done, nil, nil
}

// mayGoOn waits out any shortage, unless a signal or a freeze comes first.
func (l *limiter) mayGoOn(t *kernel.Task) bool {
	l.check()
	relieved := l.shortage.Load()
	return (relieved == nil || t.Block(*relieved) == nil) && !isKilled(t)
}

func (l *limiter) limitRandom(stock kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		buffer := oneBuffer(t, args[0], args[1])
		if buffer.NumBytes() <= piece {
			return stock(t, number, args)
		}
		return l.inPieces(t, buffer, func(buffer hostarch.AddrRange, _ uintptr) (uintptr, error) {
			n, _, err := stock(t, number, arch.SyscallArguments{{Value: uintptr(buffer.Start)}, {Value: uintptr(buffer.Length())}, args[2]})
			return n, err
		})
	}
}

func (l *limiter) limitAllocation(stock kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if length := args[3].Int64(); length > 0 && args[1].Int()&linux.FALLOC_FL_PUNCH_HOLE == 0 && fillsMemory(t, args[0]) {
			if !l.promiseToFile(length) {
				return 0, nil, linuxerr.ENOSPC
			}
			defer l.promised.Add(-length)
		}
		return stock(t, number, args)
	}
}

// limitCopy is for a call that copies between descriptors, and may stop short. It is given
// the places of two arguments. Callers ask for far more than there is, so none is promised.
func (l *limiter) limitCopy(target, length int) func(kernel.SyscallFn) kernel.SyscallFn {
	return func(stock kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if args[length].Int64() > 0 && fillsMemory(t, args[target]) {
				if !l.promiseToFile(piece) {
					return 0, nil, linuxerr.ENOSPC
				}
				l.promised.Add(-piece)
				args[length].Value = min(args[length].Value, uintptr(max(piece, l.limit-l.used()-l.keptFromFiles())))
			}
			return stock(t, number, args)
		}
	}
}

func fillsMemory(t *kernel.Task, fd arch.SyscallArgument) bool {
	file := t.GetFile(fd.Int())
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	return inMemory(file) && file.IsWritable()
}

// keptFromFiles is the room that files in memory leave, so that a command can still remove them.
func (l *limiter) keptFromFiles() int64 { return 16<<20 + l.limit/32 }

func (l *limiter) promiseToFile(bytes int64) bool {
	if l.promise(bytes, l.keptFromFiles()) {
		return true
	}
	l.await(l.releasing)
	return l.promise(bytes, l.keptFromFiles())
}
