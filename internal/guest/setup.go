package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

const (
	workspace = "/workspace"
	// ownAddress is where Debian puts a machine's own name.
	ownAddress = "127.0.1.1"
)

func (g *guest) setup(s *link.Setup, certificates io.Reader) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	image.Store(&s.Image)
	if g.tasks == nil {
		tasks, err := newTaskGroup(s.MaxTasks)
		if err != nil {
			return fmt.Errorf("limit processes: %w", err)
		}
		g.tasks = tasks
		go g.processes.serveOpener(listenAs(openerSocket))
		go g.processes.serveTellers(listenAs(tellerSocket))
		setUpShare(s.Share)
		setUpImage(s.Share != nil)
		if err := useResolver(s.Resolver); err != nil {
			fmt.Fprintln(os.Stderr, "lull-guest:", err)
		}
	}
	g.env = s.Env
	// The host that asked for a shutdown may have died before it finished the job.
	g.children.reopen()
	if err := unix.Sethostname([]byte(s.Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if err := g.become(s.ID); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
	// A full or damaged disk must not stop a boot: that is how files are rescued.
	if err := nameHost(s.Hostname); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
	if err := fit(s.Fittings, certificates); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
	if err := agentFiles.keep(s.AgentFiles); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
	if len(s.Main) > 0 && g.main == nil {
		g.main = g.startMain(s.Main)
	}
	return nil
}

// nameHost makes the sandbox's name resolve.
func nameHost(name string) error {
	if err := editFile("/etc/hosts", 0o644, func(old string) string { return hostsWith(old, name) }); err != nil {
		return err
	}
	return editFile("/etc/hostname", 0o644, func(string) string { return name + "\n" })
}

// hostsWith returns a hosts file in which name is the machine's own name. It
// keeps the user's other lines.
func hostsWith(hosts, name string) string {
	if hosts == "" {
		hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	}
	const mark = " # set by Lull"
	own := ownAddress + "\t" + name + mark + "\n"
	var out strings.Builder
	for line := range strings.Lines(hosts) {
		if line = strings.TrimSuffix(line, "\n"); strings.HasSuffix(line, mark) {
			out.WriteString(own)
			own = ""
		} else {
			out.WriteString(line + "\n")
		}
	}
	return out.String() + own
}

// editFile replaces a small regular file if edit changes it. Anything else at
// path is the user's doing, and is left alone.
func editFile(path string, mode fs.FileMode, edit func(string) string) error {
	old, err := readAtOnce(path, unix.O_NOFOLLOW, 1<<20)
	if errors.Is(err, errNotSmallFile) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	text := edit(string(old))
	if text == string(old) {
		return nil
	}
	return replaceFile(path, []byte(text), mode)
}

func replaceFile(path string, data []byte, mode fs.FileMode) error {
	// Whatever a program left under this name could block the write, or redirect it.
	_ = os.Remove(path + ".lull")
	if err := os.WriteFile(path+".lull", data, mode); err != nil {
		return err
	}
	return os.Rename(path+".lull", path)
}

// readSmallFile reads a file that a program may have replaced with anything. One that
// is missing is empty.
func readSmallFile(path string) ([]byte, error) { return readAtOnce(path, 0, 16<<20) }

var errNotSmallFile = errors.New("it is not a small regular file")

// readAtOnce makes four system calls to os.ReadFile's ten, and each start and wake waits for several.
func readAtOnce(path string, flags int, limit int64) (data []byte, err error) {
	fd, err := unix.Open(path, flags|unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err == nil {
		defer closeFDs(fd)
		var st unix.Stat_t
		if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size > limit {
			err = errNotSmallFile
		}
		for data = make([]byte, 0, min(st.Size, limit)); err == nil && len(data) < cap(data); {
			var n int
			if n, err = unix.Read(fd, data[len(data):cap(data)]); n <= 0 {
				break
			}
			data = data[:len(data)+n]
		}
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}
