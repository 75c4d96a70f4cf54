package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/project"
	"lull/internal/workspace"
)

const projectHelp = `With no NAME it reads lull.yaml, here or in a folder above, and makes that project's sandbox or
applies the file's changes to it. It asks before it widens any access. See: lull init --help`

func (a *app) projectCommands() []*cobra.Command {
	return []*cobra.Command{a.onboardCommand(), a.initCommand()}
}

type projectOptions struct {
	detach, yes bool
	choice      api.AgentChoice
	// ignored names the options that the file takes the place of.
	ignored []string
}

// projectUp is one `lull up` in a project. It reads the file once, so what it shows is what it applies.
type projectUp struct {
	*app
	projectOptions
	api  *client.Client
	file *project.File

	// sandbox has only a name until it is made.
	sandbox  api.Sandbox
	record   api.Project
	defaults project.Defaults
	agents   []string
	plan     project.Plan
	// recipe is set if the Dockerfile is to be built.
	recipe *recipe
	// widenings is all that the user must agree to.
	widenings []project.Change

	notes []string
	// failed says that a port or a process could not be had. The sandbox is entered all the same.
	failed bool
}

func (a *app) upProject(ctx context.Context, opts projectOptions) error {
	u := &projectUp{app: a, projectOptions: opts, api: a.host()}
	began, err := time.Now(), u.bringUp(ctx)
	if err == nil {
		err = a.enter(ctx, u.sandbox, opts.detach, began, u.notes...)
	}
	if err == nil && u.failed {
		return exitCode(exitFailed)
	}
	return err
}

func (u *projectUp) bringUp(ctx context.Context) error {
	workdir, err := workingFolder()
	if err != nil {
		return err
	}
	path, err := u.findFile(ctx, workdir)
	if err != nil {
		return err
	}
	defer u.lock(filepath.Dir(path))()
	if u.file, err = project.Load(path, workdir); err != nil {
		return err
	}
	if u.file.Local, err = workspace.CleanLocal(u.file.Local); err != nil {
		return u.file.Blame("local", errors.New(err.Error()))
	}
	for _, step := range []func(context.Context) error{u.findSandbox, u.makePlan, u.checkNames, u.planBuild, u.ask, u.build, u.createIfMissing, u.apply} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (u *projectUp) exists() bool { return u.sandbox.ID != "" }

func (u *projectUp) say(format string, args ...any) {
	if u.notes = append(u.notes, fmt.Sprintf(format, args...)); !u.json {
		note(format, args...)
	}
}

// workingFolder has no link in it.
func workingFolder() (string, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return "", api.Errorf(api.CodeNotFound, "cannot find the working folder: %v", err).WithHint("cd to the project's folder")
	}
	return dir, nil
}

// checkProjectFolder refuses one that could not be shared, such as the home folder.
func (a *app) checkProjectFolder(dir string) error {
	if _, err := workspace.NewPolicy(string(a.launcher.Home)).Resolve(dir); err != nil {
		return api.AsError(err).WithHint("cd to a project's own folder, or make a sandbox that needs none: lull new")
	}
	return nil
}

// findFile offers to write the file if there is none.
func (u *projectUp) findFile(ctx context.Context, workdir string) (string, error) {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	if path, err := project.Find(workdir, home); path != "" || err != nil {
		return path, err
	}
	missing := api.Errorf(api.CodeInvalid, "NAME is missing, and there is no %s here or in a folder above", project.FileName)
	if err := u.checkProjectFolder(workdir); err != nil {
		return "", missing.WithHint("%s", api.AsError(err).Hint)
	} else if !u.canAsk() || len(u.ignored) > 0 {
		return "", missing.WithHint("lull init, to make this folder a project; or: lull up NAME")
	}
	image, err := u.startingImage(ctx)
	if err != nil {
		return "", err
	}
	if !agrees(fmt.Sprintf("There is no %s here. Write one, for %s in a sandbox that shares %s?", project.FileName, image, workdir), true) {
		return "", declined("")
	}
	written, err := u.writeProject(ctx, workdir, map[string][]string{}, false)
	if err == nil {
		note("Wrote %s.", written.Path)
	}
	return written.Path, err
}

func declined(advice string) error {
	note("%s", strings.TrimSpace("Nothing was changed. "+advice))
	return exitCode(exitFailed)
}

// lock has two commands in one project take turns, where its file system can.
func (u *projectUp) lock(dir string) (unlock func()) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return func() {}
	}
	if errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		u.say("Waiting for another lull up in %s.", dir)
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
	}
	return func() { _ = f.Close() }
}

// findSandbox goes by the folder, which a guest cannot change, and only then by the name.
func (u *projectUp) findSandbox(ctx context.Context) error {
	folder := u.file.Folder()
	records, err := u.api.Projects(ctx, folder)
	if err != nil {
		return err
	}
	for _, record := range slices.Backward(records) {
		if s, err := u.api.Get(ctx, record.Sandbox); err != nil || s.State != api.Deleted {
			u.sandbox, u.record = s, record
			return err
		}
	}
	if err := u.checkProjectFolder(folder); err != nil {
		return err
	}
	u.record.Folder = folder
	first := cmp.Or(u.file.Name, api.Legalize(filepath.Base(folder)), "project")
	for name, n := first, 2; ; name, n = fmt.Sprintf("%.36s-%d", first, n), n+1 {
		switch s, taken, err := u.holderOf(ctx, name); {
		case !taken:
			u.sandbox.Name = name
			return err
		case s.Workspace == folder:
			u.sandbox = s
			u.widen("name", "name: take over %s, which shares this folder and was not made from this file", name)
			return nil
		case u.file.Name != "":
			return u.nameTaken(s)
		}
	}
}

func (u *projectUp) holderOf(ctx context.Context, name string) (s api.Sandbox, taken bool, err error) {
	if s, err = u.api.Get(ctx, name); api.IsCode(err, api.CodeNotFound) {
		return s, false, nil
	}
	return s, err == nil && s.State != api.Deleted, err
}

func (u *projectUp) nameTaken(by api.Sandbox) error {
	return u.file.Blame("name", api.Errorf(api.CodeExists, "%s is the name of another sandbox (%s)", by.Name, cmp.Or(by.Workspace, "isolated")).
		WithHint("change the name in %s, or leave it out to get a free one", u.file.Path))
}

func sameJSON(a, b any) bool {
	one, _ := json.Marshal(a)
	other, _ := json.Marshal(b)
	return string(one) == string(other)
}
