package disktool

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"lull/internal/link"
	"lull/internal/mirror"
)

// diskCopy is a writable layer in the making: its root disk, then its state disk.
type diskCopy []*mirror.Mirror

// The folders of a writable layer.
const (
	UpperDir = "upper"
	WorkDir  = "work"
)

// MakeEmpty makes, in files, a writable layer that has no changes.
func MakeEmpty(files string) error {
	return errors.Join(MkdirShared(filepath.Join(files, UpperDir)), makeWork(files))
}

// MkdirShared makes the top of a tree that every user of a guest can enter.
func MkdirShared(path string) error { return errors.Join(os.Mkdir(path, 0o755), os.Chmod(path, 0o755)) }

func makeWork(files string) error { return os.Mkdir(filepath.Join(files, WorkDir), 0o700) }

// newCopy makes a disk's folders in files. root and state are other writable layers, or empty.
func newCopy(files, root, state string) (c diskCopy, err error) {
	upper := filepath.Join(files, UpperDir)
	switch root {
	case "":
		err = MakeEmpty(files)
	case state:
		c = diskCopy{{From: root, To: upper}}
	default:
		c = diskCopy{{From: root, To: upper, Skip: filepath.Base(link.StateDisk)}}
	}
	if state != "" && state != root {
		c = append(c, &mirror.Mirror{From: state + link.StateDisk, To: upper + link.StateDisk})
	}
	if root != "" {
		// A mirror would take a missing one for empty.
		_, err = os.Stat(root)
		err = errors.Join(err, makeWork(files))
	}
	return c, err
}

func (c diskCopy) approach() error {
	for _, m := range c {
		// The state disk's place is in the root disk's copy.
		if _, err := os.Stat(filepath.Dir(m.To)); err == nil {
			if err := m.Approach(context.Background()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c diskCopy) finish() error {
	for _, m := range c {
		if err := m.Finish(context.Background()); err != nil {
			return err
		}
	}
	return nil
}
