package tripwire

import "golang.org/x/sys/unix"

// registers returns a call's result, and then its first arguments.
func registers(r *unix.PtraceRegs) []*uint64 {
	return []*uint64{&r.Rax, &r.Rdi, &r.Rsi, &r.Rdx, &r.R10}
}
