package checkout

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@localhost")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestNothingInACheckoutIsRunOrFollowed(t *testing.T) {
	top := t.TempDir()
	folder, base := filepath.Join(top, "project"), Baseline(filepath.Join(top, `a:"b`))
	const arm = `arm() {
		printf '#!/bin/sh\ntouch %s/ran\n' "$TOP" > $1/.git/hooks/reference-transaction; chmod +x $1/.git/hooks/*
		echo '* filter=f diff=d' > $1/.gitattributes
		for key in core.fsmonitor filter.f.clean diff.d.textconv diff.external; do git -C $1 config $key "touch $TOP/ran"; done
	}; `
	t.Setenv("TOP", top)
	sh(t, top, arm+`mkdir outside; echo private > outside/file; git init -q project; cd project; mkdir dir; echo public > dir/file; echo a > swapped
		git add .; git commit -qm first; git config core.worktree "$TOP/outside"; arm .`)
	OK(t, Branch(t.Context(), folder, "try"))
	OK(t, base.Take(t.Context(), folder))
	sh(t, folder, arm+`rm -r dir swapped; ln -s ../outside dir; mkfifo pipe; git init -q swapped; git -C swapped commit -q --allow-empty -m x; arm swapped; echo x > swapped/f`)
	diff := api.Diff{Workspace: folder}
	OK(t, base.Compare(t.Context(), &diff, true))
	Contains(t, diff.Patch, "-public", "+../outside")
	Equal(t, strings.Contains(diff.Patch, "private"), false)
	Equal(t, sh(t, top, "test ! -e ran; cat project/.git/HEAD; ! grep worktree project/.git/config"), "ref: refs/heads/try")

	sh(t, folder, "ln -s ../../../outside .git/refs/out")
	Contains(t, fmt.Sprint(Check(folder)), "not a plain file")
}

func TestARepositoryWithNoCommitAndALongPatch(t *testing.T) {
	folder, base := t.TempDir(), Baseline(t.TempDir())
	sh(t, folder, "git init -q")
	OK(t, Branch(t.Context(), folder, "try"))
	OK(t, base.Take(t.Context(), folder))
	sh(t, folder, `yes 'a line of some forty characters, or nearly' | head -500000 > 'long	name'; head -c 9 /dev/zero > binary`)
	diff := api.Diff{Workspace: folder}
	OK(t, base.Compare(t.Context(), &diff, true))
	Equal(t, fmt.Sprint(diff.Files, diff.Truncated, len(diff.Patch) <= MaxPatch), "[{binary 0 0 true} {long\tname 500000 0 false}] true true")
}

func FuzzParseCounts(f *testing.F) {
	f.Add("1\t2\ta\tb\x00-\t-\tc\x00")
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range parseCounts(text) {
			Contains(t, text, file.Path)
		}
	})
}
