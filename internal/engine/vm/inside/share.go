package inside

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/vm/share/relay"
	"lull/internal/engine/vm/wire"
)

// mountShare comes before the guest takes its root, and serveWatches after.
func (m *machine) mountShare() error {
	share, err := relay.Mount(rootDir+control.Workspace, func(parts ...[]byte) error { return m.keeper.Send(wire.Share, parts...) })
	if err != nil {
		return fmt.Errorf("mount the shared folder: %w", err)
	}
	m.share.Store(share)
	share.Start()
	return nil
}

// offerWatches is the guest's last step. If it has a shared folder, it lets the init answer its
// programs' calls of inotify_add_watch.
func offerWatches(steps *os.File) error {
	var st unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, control.Workspace, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &st)
	if st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return nil
	}
	trap, err := relay.TrapWatches()
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(trap) }()
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(steps.Fd()), []byte(stepDone), unix.UnixRights(trap), nil, 0))
}

// serveWatches takes what offerWatches sends.
func (m *machine) serveWatches() {
	rights := make([]byte, unix.CmsgSpace(4))
	var size int
	if steps, err := m.guest.steps.SyscallConn(); err == nil {
		_ = steps.Read(func(fd uintptr) bool {
			_, size, _, _, err = unix.Recvmsg(int(fd), make([]byte, len(stepDone)), rights, unix.MSG_CMSG_CLOEXEC)
			return !errors.Is(err, unix.EAGAIN)
		})
	}
	// There is none if the guest has ended.
	messages, _ := unix.ParseSocketControlMessage(rights[:size])
	for _, message := range messages {
		if fds, err := unix.ParseUnixRights(&message); err == nil {
			m.share.Load().ServeWatches(fds[0])
		}
	}
}
