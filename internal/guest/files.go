package guest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/link"
	"lull/internal/tree"
)

// fileCall is one call on the guest's files, with its path and owner resolved.
type fileCall struct {
	*link.Files
	stream *link.Stream
	path   string
	owner  *tree.Owner
}

// inWorkspace does not clean the path, since a final slash or dot has a meaning.
func inWorkspace(name []byte) string {
	if len(name) > 0 && name[0] == '/' {
		return string(name)
	}
	return workspace + "/" + cmp.Or(string(name), ".")
}

func serveFiles(st *link.Stream, req *link.Files, reply *link.Reply) (err error) {
	c := &fileCall{Files: req, stream: st, path: inWorkspace(req.Path)}
	if req.User != "" || image.Load().User != "" {
		who, err := lookUpAccount(req.User)
		if err != nil {
			return err
		}
		c.owner = &tree.Owner{UID: int(who.credential.Uid), GID: int(who.credential.Gid), OnlyNew: req.User == ""}
	}
	switch req.Op {
	case link.FileList:
		return c.list()
	case link.FileRead:
		return c.read()
	case link.FileRemove:
		return c.remove()
	case link.FileWatch:
		return c.watch()
	case link.FilePack:
		defer widen()()
		return c.pack()
	case link.FileUnpack:
		defer widen()()
		tally, err := tree.Unpack(c.input(), c.path, tree.Options{
			Top: string(req.Top), Owner: c.owner, Trusted: true, Umask: new(fs.FileMode(umask)),
			KeepOwners: req.ForImage && req.User == "", Merge: req.ForImage,
		})
		reply.Tally = new(link.Tally(tally))
		return err
	case link.FileWrite:
		err = c.write()
	case link.FileMkdir:
		err = c.makeFolders(c.path, c.mode())
	case link.FileMove:
		to := inWorkspace(req.To)
		err, c.path = move(c.path, to), to
	case link.FileStat:
	default:
		err = errors.ErrUnsupported
	}
	if err == nil {
		reply.Entry, err = describe(c.path, req.Follow)
	}
	return err
}

func (c *fileCall) input() io.Reader {
	c.stream.Widen()
	return c.stream.Input()
}

// begin tells the host that the call is accepted, and returns where its data goes.
func (c *fileCall) begin() io.Writer {
	// A failure shows in the writes.
	_ = c.stream.Send(link.KindBegun, nil)
	return c.stream.Writer(link.KindStdout)
}

func (c *fileCall) mode() *fs.FileMode {
	if c.Mode == nil {
		return nil
	}
	return new(tree.ModeOf(*c.Mode))
}

func describe(file string, follow bool) (*link.Entry, error) {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(file)
	if err != nil {
		return nil, err
	}
	st := info.Sys().(*syscall.Stat_t)
	entry := &link.Entry{Name: path.Base(path.Clean(file)), Mode: st.Mode, Size: st.Size, UID: st.Uid, GID: st.Gid, Modified: info.ModTime().UnixMilli()}
	if info.Mode().Type() == fs.ModeSymlink {
		entry.Target, _ = os.Readlink(file)
	}
	return entry, nil
}

func (c *fileCall) list() error {
	dir, err := tree.OpenFolder(c.path)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Names()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(c.begin(), link.MaxMessage)
	lines := json.NewEncoder(out)
	for _, name := range names {
		// One that cannot be described has just been removed.
		if entry, err := describe(c.path+"/"+name, false); err == nil {
			if err := lines.Encode(entry); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (c *fileCall) read() error {
	info, err := os.Stat(c.path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return &fs.PathError{Op: "read", Path: c.path, Err: unix.EISDIR}
	case !info.Mode().IsRegular():
		return errors.New(c.path + " is a device, a pipe or a socket")
	}
	f, err := os.OpenFile(c.path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if c.Offset > 0 {
		if _, err := f.Seek(c.Offset, io.SeekStart); err != nil {
			return err
		}
	}
	return copyData(c.begin(), io.LimitReader(f, cmp.Or(c.Length, math.MaxInt64)))
}

func copyData(to io.Writer, from io.Reader) error {
	buf := buffers.Get().(*[link.MaxMessage]byte)
	defer buffers.Put(buf)
	// Most files are small, and the others repay more threads and a larger buffer.
	if n, err := io.CopyBuffer(to, io.LimitReader(from, link.BulkSize), buf[:]); err != nil || n < link.BulkSize {
		return err
	}
	defer widen()()
	_, err := io.CopyBuffer(to, from, make([]byte, link.BulkSize))
	return err
}

func (c *fileCall) write() error {
	if target, err := filepath.EvalSymlinks(c.path); err == nil {
		c.path = target
	}
	parent, name := path.Split(c.path)
	if name == "" || name == "." || name == ".." {
		return &fs.PathError{Op: "write", Path: c.path, Err: unix.EISDIR}
	}
	if err := c.makeFolders(parent, nil); err != nil {
		return err
	}
	dir, err := tree.OpenFolder(parent)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return tree.File{Mode: c.mode(), Owner: c.owner}.Write(dir, name, func(f io.Writer) error { return copyData(f, c.input()) })
}

// makeFolders makes dir and its parents, if they are missing. Only dir gets mode.
func (c *fileCall) makeFolders(dir string, mode *fs.FileMode) error {
	dir = strings.TrimRight(dir, "/")
	if _, err := os.Stat(dir + "/"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent, _ := path.Split(dir)
	err := c.makeFolders(parent, nil)
	if err == nil {
		err = os.Mkdir(dir, 0o755)
	}
	if errors.Is(err, fs.ErrExist) {
		// Another call got there first.
		_, err = os.Stat(dir + "/")
		return err
	}
	if err == nil && c.owner != nil {
		err = os.Chown(dir, c.owner.UID, c.owner.GID)
	}
	if err == nil && mode != nil {
		err = os.Chmod(dir, *mode)
	}
	return err
}

// move renames, or between two file systems copies and then removes.
func move(from, to string) error {
	err := os.Rename(from, to)
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	from = path.Clean(from)
	source, err := tree.Open(from, false)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if info, err := os.Lstat(to); err == nil && info.IsDir() {
		return &os.LinkError{Op: "move", Old: from, New: to, Err: unix.EEXIST}
	}
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(source.Pack(w)) }()
	tally, err := tree.Unpack(r, to, tree.Options{Top: tree.Top(from), KeepOwners: true, Trusted: true})
	if err == nil && tally.Skipped > 0 {
		err = errors.New(from + " was copied and not removed: it holds a device or a named pipe")
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(from)
}

func (c *fileCall) remove() error {
	// A path that was left out, or came out empty, must not cost the user everything.
	if file := path.Clean(c.path); file == "/" || file == workspace {
		return errors.New(file + " itself is not removed")
	}
	if _, err := os.Lstat(c.path); err != nil || !c.Recursive {
		return os.Remove(c.path)
	}
	return os.RemoveAll(c.path)
}

func (c *fileCall) pack() error {
	source, err := tree.Open(c.path, c.Follow)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if c.ForImage && c.path == "/" {
		source.Choose = chooseImageFiles
	}
	return source.Pack(c.begin())
}

// chooseImageFiles leaves out what every boot mounts, and the empty folders that it would make.
func chooseImageFiles(name string) tree.Choice {
	switch dir := "/" + name; dir {
	case "/dev", "/proc", "/sys", link.StateDisk:
		return tree.Skip
	case workspace, "/tmp", "/root":
		if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
			return tree.Skip
		}
	}
	return tree.Take
}
