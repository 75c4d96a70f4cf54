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

// newCopy makes a disk's folders in files. root and state are other writable layers, or empty.
func newCopy(files, root, state string) (c diskCopy, err error) {
	upper := filepath.Join(files, "upper")
	switch root {
	case "":
		err = errors.Join(os.Mkdir(upper, 0o755), os.Chmod(upper, 0o755))
	case state:
		c = diskCopy{{From: root, To: upper}}
	default:
		c = diskCopy{{From: root, To: upper, Skip: filepath.Base(link.StateDisk)}}
	}
	if state != "" && state != root {
		c = append(c, &mirror.Mirror{From: state + link.StateDisk, To: upper + link.StateDisk})
	}
	if root != "" && err == nil {
		// A mirror would take a missing one for empty.
		_, err = os.Stat(root)
	}
	return c, errors.Join(err, os.Mkdir(filepath.Join(files, "work"), 0o700))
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
