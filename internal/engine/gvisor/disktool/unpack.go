package disktool

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine"
)

// The names with which an OCI layer removes what is below it.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// unpacker applies one layer to the root folder, with ordinary calls. Overlayfs turns those
// into whiteouts, and brings up the folders and link targets that the layer does not list.
type unpacker struct {
	budget
	// own holds what the layer has listed, and the folders above. Whiteouts spare these.
	own map[string]bool
	// folders get their times last, since each entry in one changes it.
	folders map[string]time.Time
	buffer  []byte
}

func unpack(disk []string, input io.Reader) error {
	if err := enter(disk); err != nil {
		return err
	}
	unix.Umask(0)
	u := unpacker{own: map[string]bool{"/": true}, folders: map[string]time.Time{}, buffer: make([]byte, 256<<10)}
	bounded := &io.LimitedReader{R: bufio.NewReaderSize(input, 64<<10), N: engine.MaxLayerBytes + 1}
	err := u.applyAll(tar.NewReader(bounded))
	if err == nil {
		// Padding follows the last entry, and its writer must not be cut off.
		_, err = io.Copy(io.Discard, bounded)
	}
	if bounded.N == 0 {
		return errTooLarge
	}
	return err
}

func (u *unpacker) applyAll(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("its tar is damaged: %w", err)
		}
		if err := u.apply(header, entries); err != nil {
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = fmt.Errorf("%s: %w", failure.Op, failure.Err)
			}
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	for name, modified := range u.folders {
		// A later entry may have taken its place.
		if info, err := os.Lstat(name); err == nil && info.IsDir() {
			if err := setTime(name, modified); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *unpacker) apply(header *tar.Header, contents io.Reader) error {
	name := path.Clean("/" + header.Name)
	if err := u.spend(name, header.Size); err != nil {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	// The root's mode is the disk's own, and AUFS left folders of its notes in old images.
	if name == "/" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(dir, "/"+whiteoutPrefix) {
		return nil
	}
	if base == opaqueMarker {
		if err := u.makeParent(dir); err != nil {
			return err
		}
		return u.hideAllIn(dir)
	}
	if hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); isWhiteout {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("the whiteout names nothing")
		}
		return u.hide(path.Join(dir, hidden))
	}
	if err := u.makeParent(dir); err != nil {
		return err
	}
	u.own[name] = true
	return u.create(name, header, contents)
}

// makeParent leaves a folder that exists as it is. One that no layer lists is root's.
func (u *unpacker) makeParent(dir string) error {
	if u.own[dir] {
		return nil
	}
	if err := u.makeParent(path.Dir(dir)); err != nil {
		return err
	}
	u.own[dir] = true
	if err := u.spend(dir, 0); err != nil {
		return err
	}
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return setAttributes(dir, &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()})
}

// hide removes what the layers below have at name, wherever the whiteout comes in its tar.
func (u *unpacker) hide(name string) error {
	info, err := os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		return nil
	case err != nil:
		return err
	case !u.own[name]:
		return os.RemoveAll(name)
	case info.IsDir():
		return u.hideAllIn(name)
	}
	return nil
}

func (u *unpacker) hideAllIn(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err := u.hide(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return err
}
