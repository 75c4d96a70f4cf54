// Package checkout gives a copy of a git project a branch of its own, and later says what has
// changed in it.
//
// A guest writes those folders, so git is never let near a hook, a filter or a nested repository there.
package checkout

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"lull/api"
)

// Check refuses a folder of which no checkout can be made.
func Check(folder string) error {
	refuse := func(why string) error {
		return api.Errorf(api.CodeInvalid, "cannot make a checkout of %s: %s", folder, why).WithHint("use --workspace DIR or --isolated")
	}
	if _, err := exec.LookPath("git"); err != nil {
		return api.Errorf(api.CodeUnsupported, "--worktree needs git on the host").WithHint("sudo apt-get install git")
	}
	gitDir := filepath.Join(folder, ".git")
	if info, err := os.Lstat(gitDir); err != nil {
		return refuse("it is not the top of a git repository")
	} else if _, err := os.Lstat(filepath.Join(gitDir, "commondir")); err == nil || !info.IsDir() {
		return refuse("its repository is in another folder")
	}
	// Git would write through a link.
	for _, name := range []string{"HEAD", "config", "refs", "logs", "reftable"} {
		err := filepath.WalkDir(filepath.Join(gitDir, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !entry.Type().IsRegular() {
				return refuse(path + " is not a plain file")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Branch puts a copy that no guest has yet on a new branch, and leaves its files as they are.
func Branch(ctx context.Context, folder, branch string) error {
	if err := Check(folder); err != nil {
		return err
	}
	g, ref := git{dir: filepath.Join(folder, ".git"), folder: folder}, "refs/heads/"+branch
	if _, err := g.output(ctx, nil, "rev-parse", "--verify", ref); err == nil {
		return api.Errorf(api.CodeExists, "the project already has a branch %s", branch).WithHint("choose another name for the fork")
	}
	// A repository may have no commit yet.
	if _, err := g.output(ctx, nil, "rev-parse", "--verify", "HEAD"); err == nil {
		if _, err := g.output(ctx, nil, "update-ref", ref, "HEAD"); err != nil {
			return err
		}
	}
	_, err := g.output(ctx, nil, "symbolic-ref", "HEAD", ref)
	// The original's work trees are not the copy's. Git fails if the setting is not there.
	_, _ = g.output(ctx, nil, "config", "--local", "--unset", "core.worktree")
	return errors.Join(err, os.RemoveAll(filepath.Join(g.dir, "worktrees")))
}

// git runs with none of the user's settings.
type git struct {
	dir, folder string
	env         []string
}

func (g git) run(ctx context.Context, input []byte, output io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.looseCompression=1"}, args...)...)
	var complaint bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.folder, bytes.NewReader(input), output, &complaint
	cmd.Env = append([]string{"GIT_DIR=" + g.dir, "GIT_WORK_TREE=" + g.folder, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}, g.env...)
	if err := cmd.Run(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return api.Errorf(api.CodeInternal, "git %s in %s: %v: %.500s", args[0], g.folder, err, strings.TrimSpace(complaint.String()))
	}
	return nil
}

func (g git) output(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var output bytes.Buffer
	err := g.run(ctx, input, &output, args...)
	return output.Bytes(), err
}
