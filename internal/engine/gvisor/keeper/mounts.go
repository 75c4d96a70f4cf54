package keeper

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/unet"

	"lull/internal/engine/control"
	"lull/internal/engine/gvisor/share"
	"lull/internal/engine/keeping"
	"lull/internal/engine/mountpoints"
	"lull/internal/gitguard"
	"lull/internal/link"
)

// mounts holds descriptors of mounts that are attached nowhere. They outlast the
// keeper's view of the host's files, and vanish with its last process.
type mounts struct {
	root, guestProgram, procSelfFD int
	workspace, attic               int // -1 if isolated
}

func mountAll(a *control.Attach, guestProgram string, shared bool) (m *mounts, err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	m = &mounts{workspace: -1, attic: -1}
	if m.procSelfFD, err = control.DetachedTree(unix.AT_FDCWD, "/proc/self/fd", 0); err != nil {
		return nil, err
	}
	if m.guestProgram, err = control.DetachedTree(unix.AT_FDCWD, guestProgram, 0); err != nil {
		return nil, err
	}
	// Every sandbox of this build runs the same file.
	if err := unix.MountSetattr(m.guestProgram, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return nil, fmt.Errorf("make the guest program read-only: %w", err)
	}
	if m.root, err = control.MountDisk(a.Lower, a.Upper, a.Work); err != nil {
		return nil, err
	}
	if mountpoints.Make(m.root); !shared {
		return m, nil
	}
	if len(a.Workspace) == 0 {
		// A copy of a guest that had a shared folder still has a mount for one.
		a.Workspace, a.KeepOwner, a.AllowGitHooks = []byte(a.Work+control.Workspace), true, true
		_ = unix.Fchownat(m.root, control.Workspace[1:], link.WorkspaceOwner, link.WorkspaceOwner, unix.AT_SYMLINK_NOFOLLOW)
	}
	if m.workspace, err = keeping.MountWorkspace(string(a.Workspace)); err != nil {
		return nil, fmt.Errorf("share %s: %w", a.Workspace, err)
	}
	m.attic, err = control.Mount("tmpfs", 0)
	return m, err
}

// serve starts a file server on each socket, and returns the workspace's.
func (m *mounts) serve(sockets []*unet.Socket, a *control.Attach, console *keeping.Console) (*share.Server, error) {
	// The guest's own umask has been applied by the time a file is made.
	unix.Umask(0)
	for i, root := range []int{m.root, m.guestProgram} {
		if _, err := share.Serve(sockets[i], share.Options{Root: root, ProcSelfFD: m.procSelfFD, Direct: true}); err != nil {
			return nil, err
		}
	}
	if m.workspace < 0 {
		return nil, nil
	}
	opts := share.Options{Root: m.workspace, ProcSelfFD: m.procSelfFD, Attic: m.attic, GuestOwner: link.WorkspaceOwner, KeepOwner: a.KeepOwner, Local: a.Local}
	if !a.AllowGitHooks {
		opts.Git = &gitguard.Options{HostPath: string(a.Workspace), GuestPath: control.Workspace, Report: console.Report}
	}
	return share.Serve(sockets[2], opts)
}

func (m *mounts) sync() error {
	err := control.SyncFileSystem(m.root)
	if m.workspace >= 0 {
		err = errors.Join(err, control.SyncFileSystem(m.workspace))
	}
	return err
}
