package guest

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// launch is a command with its user, folder and environment resolved.
type launch struct {
	argv    []string
	env     []string
	workdir string
	account account
}

func newLaunch(cmd *link.Command, baseEnv []string) (*launch, error) {
	if len(cmd.Argv) == 0 {
		return nil, errors.New("no command given")
	}
	who, err := lookUpAccount(cmd.User)
	if err != nil {
		return nil, err
	}
	l := &launch{argv: cmd.Argv, workdir: cmd.Workdir, account: who}
	if !path.IsAbs(l.workdir) {
		l.workdir = path.Join(workspace, l.workdir)
	}
	if info, err := os.Stat(l.workdir); err != nil || !info.IsDir() {
		if cmd.Workdir != "" {
			return nil, fmt.Errorf("there is no folder %q in the sandbox", l.workdir)
		}
		// A program removed /workspace; commands must still run.
		l.workdir = "/"
	}
	defaults := []string{defaultPath, "HOME=" + who.home}
	if who.name != "" {
		defaults = append(defaults, "USER="+who.name, "LOGNAME="+who.name)
	}
	if cmd.Terminal != nil {
		defaults = append(defaults, "TERM=xterm-256color")
	}
	l.env = lastWins(slices.Concat(defaults, baseEnv, cmd.Env))
	return l, nil
}

// lastWins keeps the last setting of each variable.
func lastWins(env []string) []string {
	index := map[string]int{}
	var out []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if i, ok := index[name]; ok {
			out[i] = entry
		} else {
			index[name] = len(out)
			out = append(out, entry)
		}
	}
	return out
}

// program finds the file to run, on the command's own PATH.
func (l *launch) program() (string, error) {
	name := l.argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	// PATH is the first default, and lastWins keeps positions.
	failure := unix.ENOENT
	for dir := range strings.SplitSeq(strings.TrimPrefix(l.env[0], "PATH="), ":") {
		if !path.IsAbs(dir) {
			dir = path.Join(l.workdir, dir)
		}
		file := path.Join(dir, name)
		var st unix.Stat_t
		if unix.Stat(file, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if st.Mode&0o111 != 0 {
			return file, nil
		}
		failure = unix.EACCES
	}
	return "", failure
}

// start runs the command in group, in a session of its own.
func (l *launch) start(children *reaper, group *taskGroup, stdio [3]int, terminal bool) (*child, error) {
	program, err := l.program()
	if err != nil {
		return nil, err
	}
	sys := &syscall.SysProcAttr{Setsid: true, Setctty: terminal, UseCgroupFD: true, CgroupFD: group.fd}
	if c := &l.account.credential; c.Uid != 0 || c.Gid != 0 || len(c.Groups) > 0 {
		sys.Credential = c
	}
	files := []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])}
	return children.start(program, l.argv, &syscall.ProcAttr{Dir: l.workdir, Env: l.env, Files: files, Sys: sys})
}

// notStarted gives the exit and the message that a shell would for err.
func (l *launch) notStarted(err error) (*link.Exit, string) {
	if errors.Is(err, unix.ENOENT) {
		return &link.Exit{Code: link.ExitNotFound}, fmt.Sprintf("lull: %s: command not found\n", l.argv[0])
	}
	return &link.Exit{Code: link.ExitNotRunnable}, fmt.Sprintf("lull: %s: cannot run: %v\n", l.argv[0], err)
}

func exitOf(status unix.WaitStatus) *link.Exit {
	if status.Signaled() {
		return &link.Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return &link.Exit{Code: status.ExitStatus()}
}
