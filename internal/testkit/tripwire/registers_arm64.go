package tripwire

import "golang.org/x/sys/unix"

// registers returns a call's result, and then its first arguments.
func registers(r *unix.PtraceRegs) []*uint64 {
	return []*uint64{&r.Regs[0], &r.Regs[0], &r.Regs[1], &r.Regs[2], &r.Regs[3]}
}
