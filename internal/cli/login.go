package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/provider"
)

// readLogin reads a login to take over, from a file or, for "-", standard input.
func readLogin(path, account string) (text string, err error) {
	switch {
	case path != "-":
		if path, err = absolute(path); err == nil {
			text, err = readTextFile(path)
		}
	case isTerminal(os.Stdin):
		return "", api.Errorf(api.CodeInvalid, "a login typed here would show on the screen").WithHint("pipe it in, or use --login FILE")
	default:
		text, err = readText(os.Stdin)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// The path is left out, in case it was the login itself.
		return "", api.Errorf(api.CodeInvalid, "cannot read the file that --login names: %v", pathErr.Err).WithHint("--login FILE, or --login - for standard input")
	} else if err != nil {
		return "", err
	}
	login, err := provider.ParseLogin(text, time.Now())
	if err != nil {
		return "", err
	}
	return text, refuseLiveLogin(login, account)
}

func readTextFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	return readText(f)
}

// refuseLiveLogin catches a login that the user's own program still holds. It compares
// tokens, so a link, a copy and a pipe are caught too.
func refuseLiveLogin(login provider.Login, account string) error {
	home, _ := os.UserHomeDir()
	for _, p := range provider.All {
		folders := []string{filepath.Join(home, p.Program.Folder)}
		for _, variable := range p.Program.FolderVariables {
			if folder := os.Getenv(variable); folder != "" {
				folders = append(folders, folder)
			}
		}
		for _, folder := range folders {
			path := filepath.Join(folder, p.Program.LoginFile)
			text, _ := readTextFile(path)
			if live, err := provider.ParseLogin(text, time.Now()); err == nil && live.Refresh == login.Refresh && live.Refresh != "" {
				return api.Errorf(api.CodeInvalid, "that is the login in %s, and refreshing a copy would sign your own %s out", path, p.Program.SignIn[0]).
					WithHint("lull account add %s --provider %s --sign-in", account, p.Name)
			}
		}
	}
	return nil
}

// signIn has a provider's own program make a login in a folder that lasts no longer than
// this call, so that Lull alone holds it.
func signIn(ctx context.Context, name string) (login string, err error) {
	p, err := provider.Named(name)
	if err != nil {
		return "", err
	}
	argv := p.Program.SignIn
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	// The runtime folder is in memory, if there is one.
	folder, err := os.MkdirTemp(os.Getenv("XDG_RUNTIME_DIR"), "lull-sign-in-")
	if err != nil {
		if folder, err = os.MkdirTemp("", "lull-sign-in-"); err != nil {
			return "", err
		}
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = folder, os.Stdin, os.Stderr, os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	cmd.Env = cmd.Environ()
	for _, variable := range p.Program.FolderVariables {
		cmd.Env = append(cmd.Env, variable+"="+folder)
	}
	if err = cmd.Run(); errors.Is(err, exec.ErrNotFound) {
		return "", api.Errorf(api.CodeUnsupported, "signing in needs %s, which is not installed", argv[0]).WithHint("npm install -g %s", p.Program.Package)
	} else if err == nil {
		login, err = readTextFile(filepath.Join(folder, p.Program.LoginFile))
	}
	if err != nil {
		return "", api.Errorf(api.CodeInternal, "`%s` made no login: %v", strings.Join(argv, " "), err).WithHint("run the command again, or add an API key")
	}
	return login, nil
}
