// Package folder is what a file server may do to a host folder for a guest.
//
// It stays inside the folder, follows no link, and makes no device, no pipe and nothing setuid. What it
// makes belongs to the folder's owner. Its callers check that each name is that of one entry, and
// let no call overlap a rename.
package folder

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"lull/internal/gitguard"
)

// Options describes a folder.
type Options struct {
	// Root is a descriptor of the top of a mount.
	Root int
	// ProcSelfFD is a descriptor of /proc/self/fd.
	ProcSelfFD int
	// Attic is a descriptor of a private folder in which stand-ins are made.
	Attic int
	// KeepOwner gives what the guest makes to Root's owner.
	KeepOwner bool
	// Local lists the subfolders that are served empty, for the guest to mount on.
	Local []string
	// Git, unless nil, keeps git's hooks and settings from the guest. New fills in
	// its Root and Made.
	Git *gitguard.Options
}

// Folder is one folder, as one guest has it.
type Folder struct {
	Options
	// Pins is the pin of the top, or nil if nothing is local.
	Pins *Pin

	owner unix.Stat_t
	guard *gitguard.Guard // nil if nothing is guarded
	// nowhere is a deleted folder, which stands for each pin that shows nothing.
	nowhere int
}

// New returns a Folder. The process's umask must be 0, since the guest applies its own.
func New(opts Options) (*Folder, error) {
	f := &Folder{Options: opts}
	if err := unix.Fstat(opts.Root, &f.owner); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	if git := opts.Git; git != nil {
		git.Root, git.Made = opts.Root, f.GiveToOwner
		f.guard = gitguard.New(*git)
	}
	return f, f.SetLocal(opts.Local)
}

// Device returns that of the top.
func (f *Folder) Device() uint64 { return f.owner.Dev }

// GiveToOwner does its best: some file systems have no owners.
func (f *Folder) GiveToOwner(fd int) {
	// A needless change of owner would show in the guest's watchers.
	if f.KeepOwner && f.owner.Uid|f.owner.Gid != 0 {
		_ = unix.Fchownat(fd, "", int(f.owner.Uid), int(f.owner.Gid), unix.AT_EMPTY_PATH)
	}
}

// Reopen opens again the very file that fd refers to, whatever its name is now.
func (f *Folder) Reopen(fd, flags int) (int, error) {
	return openAt(f.ProcSelfFD, strconv.Itoa(fd), flags, 0)
}

// OpenName returns an O_PATH descriptor of name in dir.
func OpenName(dir int, name string) (int, error) {
	return openAt(dir, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
}

// lastFD leaves some descriptors free, so that a guest that holds many files
// cannot cut the host off from the keeper.
var lastFD = usableFDs()

// usableFDs is negative in a keeper that has been confined.
func usableFDs() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<30)) - 128
}

func openAt(dir int, name string, flags int, mode uint32) (int, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
	if fd > lastFD && fd > usableFDs() {
		_ = unix.Close(fd)
		return -1, unix.ENFILE
	}
	return fd, err
}

// Stat describes name in dir, or with no name dir itself.
func Stat(dir int, name string) (st unix.Statx_t, err error) {
	err = unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	return st, err
}

// SafeMode drops setuid, and setgid except on a folder, where it grants nothing.
func SafeMode(mode uint32, dir bool) uint32 {
	if dir {
		return mode & (unix.S_ISGID | unix.S_ISVTX | 0o777)
	}
	return mode & (unix.S_ISVTX | 0o777)
}
