package keeper

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
	"lull/internal/engine/vm/share"
	"lull/internal/engine/vm/wire"
	"lull/internal/gitguard"
)

// folder is the shared folder. Its calls do nothing for a guest that has no mount for one.
type folder struct {
	shared                  bool
	root, attic, procSelfFD int // each -1 if there is none
	server                  *share.Server
}

// openFolder comes while the host's files are in view.
func openFolder(a *control.Attach, shared bool) (f *folder, err error) {
	if f = (&folder{shared: shared, root: -1, attic: -1, procSelfFD: -1}); !shared {
		return f, nil
	}
	if f.procSelfFD, err = control.DetachedTree(unix.AT_FDCWD, "/proc/self/fd", 0); err != nil {
		return nil, err
	}
	if len(a.Workspace) > 0 {
		if f.root, err = keeping.MountWorkspace(string(a.Workspace)); err != nil {
			return nil, fmt.Errorf("share %s: %w", a.Workspace, err)
		}
	}
	f.attic, err = control.Mount("tmpfs", 0)
	return f, err
}

// serve takes up what a saved memory held, if it held a folder.
func (f *folder) serve(a *control.Attach, g *guest, console *keeping.Console, saved []*os.File) (err error) {
	if !f.shared {
		return nil
	}
	// The guest's own umask has been applied by the time a file is made.
	unix.Umask(0)
	opts := share.Options{
		Root: f.root, ProcSelfFD: f.procSelfFD, Attic: f.attic, KeepOwner: a.KeepOwner, Local: a.Local,
		Send: func(parts ...[]byte) error { return g.writer.Send(wire.Share, parts...) },
	}
	if !a.AllowGitHooks {
		opts.Git = &gitguard.Options{HostPath: string(a.Workspace), GuestPath: control.Workspace, Report: console.Report}
	}
	var held io.Reader
	if size, _ := saved[1].Seek(0, io.SeekEnd); size > 0 {
		held = io.NewSectionReader(saved[1], 0, size)
	}
	f.server, err = share.New(opts, held)
	return err
}

func (f *folder) receive(message []byte) {
	if f.shared {
		f.server.Receive(message)
	}
}

// calls returns those that the server needs, beyond any keeper's.
func (f *folder) calls() []uintptr {
	if f.root < 0 {
		return nil
	}
	return []uintptr{unix.SYS_OPENAT2, unix.SYS_PWRITEV2}
}

// catchUp comes before each packet of the link, which may start a command that reads what the host has just written.
func (f *folder) catchUp() {
	if f.shared {
		f.server.CatchUp()
	}
}

func (f *folder) freeze() {
	if f.shared {
		f.server.Freeze()
	}
}

func (f *folder) drain() {
	if f.shared {
		f.server.Drain()
	}
}

func (f *folder) thaw() {
	if f.shared {
		f.server.Thaw()
	}
}

func (f *folder) save(held *os.File) error {
	if !f.shared {
		return nil
	}
	return f.server.Save(held)
}

func (f *folder) sync() error {
	if f.root < 0 {
		return nil
	}
	return control.SyncFileSystem(f.root)
}
