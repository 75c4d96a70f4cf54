package guest

import (
	"cmp"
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

// prepare resolves cmd, and returns it with the group of all commands.
func (g *guest) prepare(cmd *link.Command) (*launch, *taskGroup, error) {
	g.mu.Lock()
	env, group := g.env, g.tasks
	g.mu.Unlock()
	if group == nil {
		return nil, nil, errors.New("the sandbox has not been set up")
	}
	l, err := newLaunch(cmd, env)
	return l, group, err
}

func newLaunch(cmd *link.Command, baseEnv []string) (*launch, error) {
	if len(cmd.Argv) == 0 && cmd.Terminal == nil {
		return nil, errors.New("no command given")
	}
	who, err := lookUpAccount(cmd.User)
	if err != nil {
		return nil, err
	}
	l := &launch{argv: cmd.Argv, workdir: cmd.Workdir, account: who}
	if !path.IsAbs(l.workdir) {
		l.workdir = path.Join(cmp.Or(image.Load().Workdir, workspace), l.workdir)
	}
	if info, err := os.Stat(l.workdir); err != nil || !info.IsDir() {
		if cmd.Workdir != "" {
			return nil, fmt.Errorf("there is no folder %q in the sandbox", l.workdir)
		}
		// A program removed /workspace; commands must still run.
		l.workdir = "/"
	}
	defaults := []string{defaultPath, "HOME=" + who.home, "BROWSER=" + OpenerName}
	if who.name != "" {
		defaults = append(defaults, "USER="+who.name, "LOGNAME="+who.name)
	}
	if cmd.Terminal != nil {
		defaults = append(defaults, "TERM=xterm-256color", "COLORTERM=truecolor")
	}
	if len(l.argv) == 0 {
		l.argv = []string{loginShell(who), "-l"}
		defaults = append(defaults, "SHELL="+l.argv[0])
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

// run starts the command on new pipes or a new terminal. If joined, its output and
// its errors share a pipe.
func (l *launch) run(children *reaper, group *taskGroup, cmd *link.Command, joined bool) (*child, *stdio, error) {
	io, err := newStdio(cmd, int(l.account.credential.Uid), joined)
	if err != nil {
		return nil, nil, fmt.Errorf("connect the command's input and output: %w", err)
	}
	c, err := l.start(children, group, io.child, cmd.Terminal != nil)
	io.closeChildEnds()
	if err != nil {
		io.close()
	}
	return c, io, err
}

// start runs the command in group, in a session of its own.
func (l *launch) start(children *reaper, group *taskGroup, stdio [3]int, terminal bool) (*child, error) {
	program, err := l.program()
	if err != nil {
		return nil, &startError{l.argv[0], err}
	}
	sys := &syscall.SysProcAttr{Setsid: true, Setctty: terminal, UseCgroupFD: true, CgroupFD: group.fd}
	if c := &l.account.credential; c.Uid != 0 || c.Gid != 0 || len(c.Groups) > 0 {
		sys.Credential = c
	}
	files := []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])}
	c, err := children.start(program, l.argv, &syscall.ProcAttr{Dir: l.workdir, Env: l.env, Files: files, Sys: sys})
	if err != nil && !errors.Is(err, errEnding) {
		err = &startError{l.argv[0], err}
	}
	return c, err
}

// startError is a program's failure to start, told as a shell would tell it.
type startError struct {
	program string
	cause   error
}

// asStartError blames program for err, unless err names one.
func asStartError(program string, err error) *startError {
	if failure, ok := errors.AsType[*startError](err); ok {
		return failure
	}
	return &startError{program, err}
}

func (e *startError) Error() string {
	if e.program == fallbackShell && errors.Is(e.cause, unix.ENOENT) {
		return "this image has no shell, so name a program for `lull exec` or `lull run`: " + e.program + " was not found"
	} else if errors.Is(e.cause, unix.ENOENT) {
		return e.program + ": command not found"
	}
	return fmt.Sprintf("%s: cannot run: %v", e.program, e.cause)
}

func (e *startError) Unwrap() error   { return e.cause }
func (e *startError) message() []byte { return []byte("lull: " + e.Error() + "\n") }

func (e *startError) exit() *link.Exit {
	if errors.Is(e.cause, unix.ENOENT) {
		return &link.Exit{Code: link.ExitNotFound}
	}
	return &link.Exit{Code: link.ExitNotRunnable}
}

func exitOf(status unix.WaitStatus) *link.Exit {
	if status.Signaled() {
		return &link.Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return &link.Exit{Code: status.ExitStatus()}
}
