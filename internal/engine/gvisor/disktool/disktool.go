// Package disktool does the work on disks that needs the guest's view of owners.
// The engine runs it as a short-lived process in a user namespace like a keeper's.
package disktool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/link"
)

// Command is the first argument with which the host's program runs Run.
const Command = "disk-tool"

// The jobs.
const (
	// Unpack applies the layer on standard input to the disk that it is given.
	Unpack control.Op = "unpack"
	// Seal moves a writable layer to the second path, without its state disk.
	Seal control.Op = "seal"
	// Approach and Finish are the two parts of a copy. The paths are the folder for the new
	// disk, and the writable layers that give its root and its state.
	Approach control.Op = "approach"
	Finish   control.Op = "finish"
	// Remove removes each path.
	Remove control.Op = "remove"
	// Measure prints a JSON object of the bytes under each path.
	Measure control.Op = "measure"
	// Probe mounts a disk in the empty folder it is given, and changes an owner.
	Probe control.Op = "probe"
)

// Run does jobs on paths until the host hangs up. The first arrives once the namespace has its owners.
func Run(paths []string) error {
	conn, t := control.Inherited(), &tool{paths: paths}
	for {
		var job control.Request
		files, err := conn.Recv(&job)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err = control.AttachVolumes(job, files); err == nil {
			err = t.do(job.Op)
		}
		if err := conn.Answer(control.Reply{}, err); err != nil {
			return err
		}
	}
}

type tool struct {
	paths []string
	copy  diskCopy
	begun bool
}

func (t *tool) do(job control.Op) (err error) {
	paths := t.paths
	if !t.begun && (job == Approach || job == Finish) {
		if t.copy, err = newCopy(paths[0], paths[1], paths[2]); err != nil {
			return err
		}
		t.begun = true
	}
	switch job {
	case Approach:
		err = t.copy.approach()
	case Finish:
		err = t.copy.finish()
	case Unpack:
		err = unpack(paths, os.Stdin)
	case Read:
		err = read(paths, os.Stdout)
	case RunOver:
		err = runOver(paths)
	case Seal:
		if err = os.Rename(paths[0], paths[1]); err == nil {
			err = os.RemoveAll(paths[1] + link.StateDisk)
		}
	case Remove:
		for _, path := range paths {
			err = errors.Join(err, os.RemoveAll(path))
		}
	case Measure:
		sizes := map[string]int64{}
		for _, path := range paths {
			sizes[path] = measure(path)
		}
		err = json.NewEncoder(os.Stdout).Encode(sizes)
	case Probe:
		err = probe(paths[0])
	default:
		err = fmt.Errorf("unknown job %q", job)
	}
	return err
}

// measure counts what it can reach: the guest may be changing the tree.
func measure(root string) (bytes int64) {
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			if st := info.Sys().(*syscall.Stat_t); !linked[st.Ino] {
				bytes += st.Blocks * 512
				if st.Nlink > 1 && !entry.IsDir() {
					linked[st.Ino] = true
				}
			}
		}
		return nil
	})
	return bytes
}

func probe(dir string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := errors.Join(os.Chdir(dir), os.Mkdir("lower", 0o700), os.Mkdir("upper", 0o700), os.Mkdir("work", 0o700)); err != nil {
		return err
	}
	root, err := control.MountDisk([]string{"lower"}, "upper", "work")
	if err != nil {
		return err
	}
	// Debian's apt hands its downloads to a user, and its locks to nogroup.
	const nobody = 65534
	if err := unix.Fchownat(root, ".", nobody, nobody, 0); err != nil {
		return fmt.Errorf("give a file to another user: %w", err)
	}
	return nil
}
