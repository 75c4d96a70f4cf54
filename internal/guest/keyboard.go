package guest

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// keyboard is a second descriptor of a terminal's master, so that waiting on it holds up no viewer's keys.
type keyboard struct {
	file *os.File
	// replica is the path of the program's end.
	replica string
}

func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	return cmp.Or(err, failure)
}

func replicaOf(master *os.File) (path string, err error) {
	err = control(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		path = fmt.Sprint("/dev/pts/", number)
		return err
	})
	return path, err
}

func openKeyboard(master *os.File) (k *keyboard, err error) {
	k = new(keyboard)
	if k.replica, err = replicaOf(master); err == nil {
		err = control(master, func(fd int) error {
			fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			k.file = os.NewFile(uintptr(fd), "keyboard")
			return err
		})
	}
	return k, err
}

func (k *keyboard) close() { _ = k.file.Close() }

func (k *keyboard) gathersLines() (canonical bool) {
	_ = control(k.file, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		canonical = err == nil && modes.Lflag&unix.ICANON != 0
		return err
	})
	return canonical
}

// press writes keys. With untilRead it then waits, for up to readPatience, until the program has read them.
func (k *keyboard) press(keys string, untilRead bool) error {
	_ = k.file.SetWriteDeadline(time.Now().Add(readPatience))
	defer func() { _ = k.file.SetWriteDeadline(time.Time{}) }()
	if _, err := k.file.WriteString(keys); err != nil || !untilRead {
		return err
	}
	replica, err := unix.Open(k.replica, unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFDs(replica)
	raw, err := k.file.SyscallConn()
	if err != nil {
		return err
	}
	// Each read of the replica tells the master that it is writable.
	return raw.Write(func(uintptr) bool {
		// Linux passes keys on in the background, and only a poll waits for that.
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(replica), Events: unix.POLLIN}}, 0); n > 0 {
			return false
		}
		unread, _ := unix.IoctlGetInt(replica, unix.TIOCINQ)
		return unread == 0
	})
}

// pressEnter never waits.
func (k *keyboard) pressEnter() error {
	return control(k.file, func(fd int) error {
		_, err := unix.Write(fd, []byte{'\r'})
		return err
	})
}

// foregroundJob returns pid's name, and the leader of the job that has its terminal or 0.
func foregroundJob(pid int) (name string, job int) {
	const field = 5 // among those after the name
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
	name, rest, _ := strings.CutLast(string(stat), ")")
	_, name, _ = strings.Cut(name, "(")
	if fields := strings.Fields(rest); len(fields) > field {
		job, _ = strconv.Atoi(fields[field])
	}
	return name, job
}

// awaitExit waits for a process that is not PID 1's child.
func awaitExit(pid int) error {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "process")
	defer func() { _ = file.Close() }()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(uintptr) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0
	})
}
