package folder

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// CopyBudget bounds the copies of open files that a save keeps, smallest first.
const CopyBudget = 64 << 20

// Likeness is what a save records of a file that the guest holds.
type Likeness struct {
	Mode     uint32              `json:"mode"`
	Inode    uint64              `json:"inode"`
	Born     unix.StatxTimestamp `json:"born"`
	Modified unix.StatxTimestamp `json:"modified"`
	Size     int64               `json:"size"`
}

// LikenessOf returns that of the file which st describes.
func LikenessOf(st unix.Statx_t) Likeness {
	return Likeness{Mode: uint32(st.Mode), Inode: st.Ino, Born: st.Btime, Modified: st.Mtime, Size: int64(st.Size)}
}

// IsStill reports whether st describes what the guest held. A folder or a link
// is known by its path. So is a file that looks unchanged, since some file systems
// do not keep inode numbers.
func (l Likeness) IsStill(st unix.Statx_t) bool {
	if uint32(st.Mode)&unix.S_IFMT != l.Mode&unix.S_IFMT {
		return false
	}
	return l.Mode&unix.S_IFMT != unix.S_IFREG ||
		st.Ino == l.Inode && st.Btime == l.Born ||
		int64(st.Size) == l.Size && st.Mtime == l.Modified
}

// StandIn returns an O_PATH descriptor of a real file of that type and mode, made in the attic and
// unlinked at once, which behaves as any deleted file does. contents may be nil. Calls must not overlap.
func (f *Folder) StandIn(mode uint32, contents io.Reader) (int, error) {
	const name = "stand-in"
	unlinkFlags := 0
	if mode&unix.S_IFMT == unix.S_IFDIR {
		unlinkFlags = unix.AT_REMOVEDIR
	}
	if err := makeAt(f.Attic, name, mode, "deleted"); err != nil {
		return -1, err
	}
	fd, err := OpenName(f.Attic, name)
	if err = errors.Join(err, unix.Unlinkat(f.Attic, name, unlinkFlags)); err == nil && contents != nil {
		err = f.fill(fd, contents)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (f *Folder) fill(fd int, contents io.Reader) error {
	writable, err := f.Reopen(fd, unix.O_WRONLY)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(writable), "a stand-in")
	_, err = io.Copy(out, contents)
	return errors.Join(err, out.Close())
}
