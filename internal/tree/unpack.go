package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Options says how to unpack.
type Options struct {
	// Top is the one tree that the tar must hold, which is placed as cp would place it.
	// If it is empty, the destination is a folder and takes whatever the tar holds.
	Top string
	// Owner, if set, gets all that is made.
	Owner *Owner
	// KeepOwners gives each entry the owner that the tar names.
	KeepOwners bool
	// Trusted keeps setuid and setgid, and lets the destination itself be a link.
	Trusted bool
	// Merge lays a tar over a file system that is its sender's to change: a link to a folder is
	// taken for that folder, wherever it is, and a folder that exists gets its entry's owner.
	Merge bool
	// Umask is as in File.
	Umask *fs.FileMode
}

// Tally counts what was made, and the devices and pipes that were not.
type Tally struct{ Files, Bytes, Skipped int64 }

type unpacker struct {
	Options
	Tally
	buf     buffer
	folders *folders
	crew    *crew
	// rename is the name that Top takes, or empty if Top is dropped.
	rename string
}

// Unpack makes what the tar holds at dest. Whatever the tar says, it changes nothing
// outside dest and follows no link inside it, unless it is to Merge.
func Unpack(r io.Reader, dest string, opts Options) (Tally, error) {
	u := &unpacker{Options: opts, crew: newCrew()}
	// A large read passes this buffer by.
	buffered := bufio.NewReaderSize(r, 32<<10)
	archive := tar.NewReader(buffered)
	err := u.unpack(archive, dest)
	// A job's failure says which file it was about.
	err = cmp.Or(u.crew.dismiss(), err)
	if u.folders != nil {
		err = errors.Join(err, u.folders.close())
	}
	if err == nil {
		// A tar that was cut between two entries looks whole. Its carrier knows better.
		_, err = io.Copy(io.Discard, buffered)
	}
	return u.Tally, err
}

func (u *unpacker) unpack(archive *tar.Reader, dest string) error {
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && (u.folders != nil || u.Top == ""):
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("there was nothing to copy")
		case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader):
			return fmt.Errorf("the data is not a whole, uncompressed tar: %w", err)
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case u.folders == nil:
			if err := u.place(dest, header.Typeflag == tar.TypeDir); err != nil {
				return about(dest, err)
			}
		}
		if err := u.add(header, archive); err != nil {
			return about(header.Name, err)
		}
	}
}

// place decides where the top goes, by cp's rules.
func (u *unpacker) place(dest string, topIsFolder bool) error {
	into := u.Top == "" || u.Top == Contents
	info, err := os.Lstat(dest)
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		// An earlier copy may have put it there, and to replace it would be as wrong as to follow it.
		if !u.Trusted {
			return errors.New("it is a link; name what it leads to, or for a folder end it with /")
		} else if target, err := filepath.EvalSymlinks(dest); err == nil {
			return u.place(target, topIsFolder)
		}
	}
	dir := dest
	switch {
	case err == nil && info.IsDir():
		if !into {
			u.rename = u.Top
		}
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case u.Top == "" && err != nil:
		if err := os.Mkdir(dest, 0o755); err != nil {
			return err
		}
	case err == nil && (into || topIsFolder):
		return syscall.ENOTDIR
	case strings.HasSuffix(dest, "/") && !topIsFolder:
		return syscall.ENOENT
	default:
		dir, u.rename = filepath.Split(strings.TrimRight(dest, "/"))
		dir += "."
	}
	root, err := OpenFolder(dir)
	if err == nil {
		u.folders = newFolders(root, u.Merge)
	}
	return err
}

var errOutside = errors.New("it is outside what was asked for")

// split turns a name in the tar into the steps to it from the destination's root.
func (u *unpacker) split(name string) ([]string, error) {
	steps := slices.DeleteFunc(strings.Split(name, "/"), func(step string) bool { return step == "" || step == "." })
	if len(steps) > maxDepth {
		return nil, errTooDeep
	}
	if u.Top != "" && u.Top != Contents {
		if len(steps) == 0 || steps[0] != u.Top {
			return nil, errOutside
		}
		steps = steps[1:]
	}
	if slices.Contains(steps, "..") {
		return nil, errOutside
	}
	if u.rename != "" {
		steps = slices.Insert(steps, 0, u.rename)
	}
	return steps, nil
}

func (u *unpacker) add(header *tar.Header, contents io.Reader) error {
	steps, err := u.split(header.Name)
	if err != nil || len(steps) == 0 {
		// The destination folder keeps its own mode.
		return err
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky | fs.ModeSetuid | fs.ModeSetgid)
	if !u.Trusted {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	owner := u.Owner
	if u.KeepOwners {
		owner = &Owner{UID: header.Uid, GID: header.Gid}
	}
	if u.folders.owner = owner; header.Typeflag == tar.TypeDir {
		return u.folders.make(steps, mode, header.ModTime)
	}
	name := steps[len(steps)-1]
	dir, err := u.folders.enter(steps[:len(steps)-1])
	if err != nil {
		return err
	}
	write := func(from io.Reader, buf []byte) error {
		err := File{&mode, owner, u.Umask, header.Size <= smallFile}.Write(dir.Folder, name, func(f io.Writer) error {
			_, err := io.CopyBuffer(f, from, buf)
			return err
		})
		if err != nil {
			return err
		}
		return dir.setModified(name, header.ModTime)
	}
	regular := header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse
	if !regular && header.Typeflag != tar.TypeSymlink && header.Typeflag != tar.TypeLink {
		u.Skipped++
		return nil
	}
	if u.Files++; regular {
		u.Bytes += header.Size
	}
	if regular && header.Size <= smallFile {
		buf := smallBuffers.Get().(*[smallFile]byte)
		if _, err := io.ReadFull(contents, buf[:header.Size]); err != nil {
			return err
		}
		dir.users.Add(1)
		return u.crew.add(name, func() error {
			defer smallBuffers.Put(buf)
			err := write(bytes.NewReader(buf[:header.Size]), nil)
			return cmp.Or(about(header.Name, err), dir.release())
		})
	}
	// This may replace, or be another name of, a file that is still being written.
	switch err := u.crew.wait(); {
	case err != nil:
		return err
	case regular:
		return write(contents, u.buf.get())
	case header.Typeflag == tar.TypeLink:
		return u.link(dir.Folder, steps, header.Linkname)
	}
	err = makeOrReplace(dir.Folder, name, func(name string, _ fs.FileInfo) error { return dir.Symlink(header.Linkname, name) })
	if err == nil && owner != nil {
		err = dir.Lchown(name, owner.UID, owner.GID)
	}
	return err
}

func (u *unpacker) link(dir *Folder, steps []string, first string) error {
	from, err := u.split(first)
	if err != nil {
		return fmt.Errorf("its other name: %w", err)
	}
	root := u.folders.root()
	for i := range from {
		if info, err := root.Lstat(filepath.Join(from[:i+1]...)); err != nil {
			return err
		} else if info.Mode().Type() == fs.ModeSymlink && i < len(from)-1 {
			return fmt.Errorf("its other name: %w", errOutside)
		}
	}
	parent := filepath.Join(steps[:len(steps)-1]...)
	return makeOrReplace(dir, steps[len(steps)-1], func(name string, _ fs.FileInfo) error {
		return root.Link(filepath.Join(from...), filepath.Join(parent, name))
	})
}
