package checkout

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"lull/api"
)

// Baseline is the folder of a repository of Lull's own, which holds a project's files as
// they were when it was forked. No guest can change it.
type Baseline string

const (
	baseRef = "refs/base"
	// MaxPatch bounds the text of a diff.
	MaxPatch = 16 << 20
)

// Take records the files of a folder that no guest has yet.
func (b Baseline) Take(ctx context.Context, folder string) error {
	g := git{dir: string(b), folder: folder}
	if err := os.MkdirAll(filepath.Join(g.dir, "info"), 0o700); err != nil {
		return err
	}
	if _, err := g.output(ctx, nil, "init", "--quiet", "--template="); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if excluded, err := root.ReadFile(".git/info/exclude"); err == nil {
		if err := os.WriteFile(filepath.Join(g.dir, "info", "exclude"), excluded, 0o600); err != nil {
			return err
		}
	}
	// A file that the project tracks counts though it is ignored. An index that cannot be read lists none.
	own := git{dir: g.dir, folder: folder, env: []string{"GIT_INDEX_FILE=" + filepath.Join(folder, ".git", "index")}}
	tracked, _ := own.output(ctx, nil, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
	tree, err := g.snapshot(ctx, tracked)
	if err == nil {
		_, err = g.output(ctx, nil, "update-ref", baseRef, tree)
	}
	return err
}

// snapshot adds to the index what is not ignored, and more, and returns its tree.
func (g git) snapshot(ctx context.Context, more []byte) (string, error) {
	others, err := g.output(ctx, nil, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return "", err
	}
	var files []byte
	for name := range bytes.SplitAfterSeq(append(others, more...), []byte{0}) {
		// A folder in the list is another repository.
		if info, err := os.Lstat(filepath.Join(g.folder, strings.TrimSuffix(string(name), "\x00"))); err == nil && !info.IsDir() {
			files = append(files, name...)
		}
	}
	if _, err := g.output(ctx, files, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	tree, err := g.output(ctx, nil, "write-tree")
	return strings.TrimSpace(string(tree)), err
}

// Compare fills in what has changed in diff.Workspace. It changes neither that nor the baseline.
func (b Baseline) Compare(ctx context.Context, diff *api.Diff, withPatch bool) error {
	scratch, err := os.MkdirTemp("", "lull-diff-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	g := git{dir: string(b), folder: diff.Workspace, env: []string{
		"GIT_INDEX_FILE=" + scratch + "/index", "GIT_OBJECT_DIRECTORY=" + scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + quoted(string(b)+"/objects"),
	}}
	var tree string
	if _, err = g.output(ctx, nil, "read-tree", baseRef); err == nil {
		_, err = g.output(ctx, nil, "add", "--update")
	}
	if err == nil {
		tree, err = g.snapshot(ctx, nil)
	}
	if err != nil {
		return err
	}
	counts, err := g.output(ctx, nil, "diff-tree", "-r", "-z", "--numstat", baseRef, tree)
	if diff.Files = parseCounts(string(counts)); err != nil || !withPatch {
		return err
	}
	patch := new(bounded)
	err = g.run(ctx, nil, patch, "diff-tree", "-r", "--patch", "--find-renames", baseRef, tree)
	if diff.Patch, diff.Truncated = patch.text.String(), patch.full; patch.full {
		return nil
	}
	return err
}

// quoted makes a path one item of a list that git splits at colons.
func quoted(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
}

func parseCounts(numstat string) []api.FileDiff {
	files := []api.FileDiff{}
	for line := range strings.SplitSeq(numstat, "\x00") {
		if fields := strings.SplitN(line, "\t", 3); len(fields) == 3 {
			added, _ := strconv.Atoi(fields[0])
			removed, _ := strconv.Atoi(fields[1])
			files = append(files, api.FileDiff{Path: fields[2], Added: added, Removed: removed, Binary: fields[0] == "-"})
		}
	}
	return files
}

type bounded struct {
	text strings.Builder
	full bool
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.full = b.text.Len()+len(p) > MaxPatch; b.full {
		return 0, errors.New("the patch is too long")
	}
	return b.text.Write(p)
}
