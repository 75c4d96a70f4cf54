package guest

import (
	"crypto/rand"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// become tells the guest which sandbox it is. A fork learns so that it is another, and takes a
// new boot id: the one random value that its kernel would keep. It is called with g.mu held.
func (g *guest) become(id string) error {
	forked := g.id != "" && g.id != id
	if g.id = id; !forked {
		return nil
	}
	const own, shown = "/dev/.lull-boot-id", "/proc/sys/kernel/random/boot_id"
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	_ = unix.Unmount(shown, unix.MNT_DETACH)
	if err := replaceFile(own, fmt.Appendf(nil, "%x-%x-%x-%x-%x\n", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), 0o444); err != nil {
		return err
	}
	return os.NewSyscallError("mount a boot id", unix.Mount(own, shown, "", unix.MS_BIND, ""))
}
