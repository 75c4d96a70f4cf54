package host

import (
	"net"
	"os/user"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

var userNames sync.Map // by uid

// peerName returns the user at the other end of a Unix socket.
func peerName(c net.Conn) string {
	var cred *unix.Ucred
	if raw, err := c.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { cred, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if cred == nil {
		return "unknown"
	}
	if name, ok := userNames.Load(cred.Uid); ok {
		return name.(string)
	}
	name := strconv.FormatUint(uint64(cred.Uid), 10)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	userNames.Store(cred.Uid, name)
	return name
}
