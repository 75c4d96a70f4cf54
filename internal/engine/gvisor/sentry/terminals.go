package sentry

import (
	"reflect"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/devpts"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// gVisor's terminals process their output a byte at a time, and give 4 KiB of it to each
// read, which comes to about 15 MB/s. These wrappers move it in bulk. They also finish a
// blocking write, which gVisor cuts short when the terminal is full and Linux does not.

// leastBulk is the size below which gVisor's own way is as quick.
const leastBulk = 128

// speedUpTerminals must be called before any guest code runs.
func speedUpTerminals() {
	wrapSystemCall(unix.SYS_READ, readInBulk)
	wrapSystemCall(unix.SYS_WRITE, writeInBulk)
}

// terminalEnd returns the file of a large read or write, if its type has the given name.
// The caller drops the reference.
func terminalEnd(t *kernel.Task, args arch.SyscallArguments, typeName string) *vfs.FileDescription {
	if int(args[2].SizeT()) < leastBulk {
		return nil
	}
	file := t.GetFile(args[0].Int())
	if file == nil {
		return nil
	}
	if _, ok := file.Mount().Filesystem().FilesystemType().(*devpts.FilesystemType); ok && reflect.TypeOf(file.Impl()).Elem().Name() == typeName {
		return file
	}
	file.DecRef(t)
	return nil
}

func readInBulk(read kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if master := terminalEnd(t, args, "masterFileDescription"); master != nil {
			defer master.DecRef(t)
			n := outputOf(private(reflect.ValueOf(master.Impl()), "t")).take(int(args[2].SizeT()), func(data []byte) bool {
				if !master.IsReadable() {
					return false
				}
				_, err := t.CopyOutBytes(args[1].Pointer(), data)
				return err == nil
			})
			if n > 0 {
				t.IOUsage().AccountReadSyscall(int64(n))
				return uintptr(n), nil, nil
			}
		}
		return read(t, number, args)
	}
}

func writeInBulk(write kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		replica := terminalEnd(t, args, "replicaFileDescription")
		if replica == nil {
			return write(t, number, args)
		}
		defer replica.DecRef(t)
		output := outputOf(private(reflect.ValueOf(replica.Impl()), "inode", "t"))
		for total := uintptr(0); ; {
			n := uintptr(output.put(int(args[2].SizeT()), func(data []byte) bool {
				_, err := t.CopyInBytes(args[1].Pointer(), data)
				return err == nil && replica.IsWritable()
			}))
			var err error
			if n > 0 {
				t.IOUsage().AccountWriteSyscall(int64(n))
			} else if n, _, err = write(t, number, args); err != nil && total == 0 {
				return 0, nil, err
			}
			total, args[1].Value, args[2].Value = total+n, args[1].Value+n, args[2].Value-n
			if n == 0 || args[2].Value == 0 || replica.StatusFlags()&linux.O_NONBLOCK != 0 {
				return total, nil, nil
			}
		}
	}
}
