package guest

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// taskGroup is a cgroup of the guest's own kernel. Every command runs in one,
// and PID 1 outside, so that the process limit can never starve PID 1.
type taskGroup struct {
	path string
	fd   int
}

func newTaskGroup(maxTasks int) (*taskGroup, error) {
	if err := unix.Mount("cgroup2", cgroupRoot, "cgroup2", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return nil, &os.PathError{Op: "mount", Path: cgroupRoot, Err: err}
	}
	if err := writeControl(cgroupRoot+"/cgroup.subtree_control", "+pids"); err != nil {
		return nil, err
	}
	group, err := makeTaskGroup(cgroupRoot + "/commands")
	if err != nil {
		return nil, err
	}
	return group, writeControl(group.path+"/pids.max", strconv.Itoa(maxTasks))
}

func makeTaskGroup(path string) (*taskGroup, error) {
	// An engine may have made it, to set a limit.
	if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return &taskGroup{path, fd}, err
}

var subgroups atomic.Uint64

// subgroup makes a group in which one command and all that it starts can be found.
func (t *taskGroup) subgroup() (*taskGroup, error) {
	return makeTaskGroup(t.path + "/" + strconv.FormatUint(subgroups.Add(1), 10))
}

// kill ends every process in the group, even those that left their session.
func (t *taskGroup) kill() error { return writeControl(t.path+"/cgroup.kill", "1") }

func (t *taskGroup) members() (pids []int) {
	list, _ := os.ReadFile(t.path + "/cgroup.procs")
	for field := range strings.FieldsSeq(string(list)) {
		if pid, _ := strconv.Atoi(field); pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// release removes the group, unless processes still use it.
func (t *taskGroup) release() {
	_ = unix.Close(t.fd)
	_ = unix.Rmdir(t.path)
}

func writeControl(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}
