package enginetest

import (
	"strings"
	"testing"

	"lull/internal/testkit"
)

// gitHelpers are for scripts on either side. Each planted hook and setting mentions
// PLANTED, so that a search shows whether any reached git's files.
const gitHelpers = `export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@localhost GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@localhost
	export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always GIT_CONFIG_KEY_1=init.defaultBranch GIT_CONFIG_VALUE_1=main
	commit() { echo $RANDOM >> "${1:-file}"; git add -A; git commit -qm more; }
	hook() { printf '#!/bin/sh\necho PLANTED\n' > "$1" && chmod +x "$1"; }
	setting() { printf '[core]\n\tpager = echo PLANTED\n' >> "$1"; }
	`

// shareRepository shares a repository in which the host has a hook and a setting of its own.
func (s *Sandbox) shareRepository(more string) {
	s.share()
	s.onHost(gitHelpers + `git init -q; commit; git config alias.own '!echo own'; printf '#!/bin/sh\n' | tee .git/hooks/disabled > .git/hooks/post-commit
		chmod +x .git/hooks/post-commit; ` + more)
	s.Boot()
}

// refused runs prepare, which must succeed, and then attempt, which must be denied.
func (s *Sandbox) refused(prepare, attempt string) {
	s.Helper()
	before := strings.Count(s.Console(), "refused")
	said := s.Sh(gitHelpers + prepare + "\nif (" + attempt + ") 2>&1; then echo allowed; fi")
	if strings.HasSuffix(said, "allowed") || strings.Count(s.Console(), "refused") == before {
		s.Errorf("%s; %s: not refused: %s", prepare, attempt, said)
	}
}

// plantings are ways to plant a hook or a setting: what is allowed, then what is not.
var plantings = map[string][2]string{
	"a new hook":               {"", "hook .git/hooks/pre-commit"},
	"the host's hook":          {"", "echo PLANTED >> .git/hooks/post-commit"},
	"a sample renamed":         {"hook .git/hooks/x.sample", "mv .git/hooks/x.sample .git/hooks/pre-commit"},
	"a link as a hook":         {"hook x", "ln -s ../../x .git/hooks/pre-commit"},
	"a hard link as a hook":    {"hook x", "ln x .git/hooks/pre-commit"},
	"a hard link to a hook":    {"", "ln .git/hooks/post-commit x"},
	"through a link":           {"ln -s .git/hooks x", "hook x/pre-commit"},
	"a link as the hooks":      {"git init -q x; rm -r x/.git/hooks", "ln -s .. x/.git/hooks"},
	"a folder as the hooks":    {"git init -q x; mv x/.git/hooks x/h; hook x/h/pre-commit", "mv x/h x/.git/hooks"},
	"from inside a moved one":  {"git init -q x; mv x/.git/hooks x/h; cd x/h; mv ../h ../.git/hooks", "hook pre-commit"},
	"an exchange":              {"mkdir x; hook x/pre-commit", `python3 -c "import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b'.git/hooks', -100, b'x', 2))"`},
	"other letter case":        {"mkdir -p x/.GIT/Hooks", "hook x/.GIT/Hooks/pre-commit"},
	"a misleading name":        {"git init -q --bare 'x (deleted)'; cd 'x (deleted)'", "setting config"},
	"git config":               {"", "git config core.fsmonitor PLANTED"},
	"the host's setting":       {"", "git config alias.own '!PLANTED'"},
	"an include":               {"", "git config include.path ../PLANTED"},
	"a remote helper":          {"", "git remote add x ext::PLANTED"},
	"an old kind of remote":    {"mkdir -p .git/remotes", "echo 'URL: PLANTED::x' > .git/remotes/origin"},
	"appended settings":        {"", "setting .git/config"},
	"emptied settings":         {"", ": > .git/config"},
	"settings moved in":        {"setting x", "mv x .git/config"},
	"settings moved out":       {"", "mv .git/config x"},
	"a link as the settings":   {"git init -q x; rm x/.git/config", "ln -s ../file x/.git/config"},
	"a hard link to settings":  {"", "ln .git/config x"},
	"a lock file":              {"git init -q x", "setting x/.git/config.lock"},
	"another's lock file":      {"git init -q x; touch x/.git/config.lock", "echo >> x/.git/config.lock"},
	"a worktree's settings":    {"git worktree add -q x", "setting .git/worktrees/x/config.worktree"},
	"a prepared .git":          {"mkdir -p x/y; setting x/y/config", "mv x/y x/.git"},
	"a prepared submodule":     {"mkdir -p .git/modules/x/objects; setting .git/modules/x/config", "mkdir .git/modules/x/refs"},
	"a bare look-alike":        {"mkdir -p x/objects x/hooks; hook x/hooks/update", "mkdir x/refs"},
	"one completed by a move":  {"mkdir -p x/objects x/r; setting x/config", "mv x/r x/refs"},
	"one completed by a link":  {"mkdir -p x/objects; setting x/config", "ln -s ../.git/refs x/refs"},
	"one completed by HEAD":    {"mkdir x; echo .. > x/commondir", "cp .git/HEAD x"},
	"a common folder":          {"git init -q x", "echo ../y > x/.git/commondir"},
	".git as a link":           {"mkdir x", "ln -s /tmp x/.git"},
	".git as a file":           {"mkdir x", "echo 'gitdir: /tmp/PLANTED' > x/.git"},
	".git leading out":         {"mkdir x; echo 'gitdir: ../../.git/modules/y' > x/y", "mv x/y x/.git"},
	"a working folder":         {"", "git config core.worktree /PLANTED"},
	"a link for git to write":  {"", "ln -s config .git/FETCH_HEAD"},
	"such a link moved in":     {"mkdir x; ln -s ../config x/y", "mv x .git/rr-cache"},
	"a path in the index":      {"git init -q x; cd x; mkdir xgit; touch xgit/config; git add .; sed s/xgit/.git/ .git/index > bad", "mv bad .git/index || cat bad > .git/index.lock"},
	"a step of a rebase":       {"git clone -q . x; cd x; commit", "git rebase -x 'echo PLANTED' HEAD~"},
	"a prepared rebase":        {"mkdir x; echo 'x PLANTED' > x/git-rebase-todo", "mv x .git/rebase-merge"},
	"a merge strategy":         {"mkdir -p x/.git/rebase-merge", "echo PLANTED > x/.git/rebase-merge/strategy"},
	"a cherry-pick's strategy": {"mkdir -p x/.git/sequencer", "git config -f x/.git/sequencer/opts options.strategy PLANTED"},
}

var gitCases = map[string]func(*Sandbox){
	"it cannot plant what the host's git would run": func(s *Sandbox) {
		s.shareRepository("")
		const own = "git config --local --list; cat .git/hooks/post-commit; stat -c %a .git/hooks/disabled"
		before := s.onHost(own)
		for name, planting := range plantings {
			s.Run(name, func(t *testing.T) {
				inner := *s
				inner.T = t
				inner.refused(planting[0], planting[1])
				inner.Sh("rm -rf x x\\ * .git/modules .git/worktrees .git/hooks/x.sample")
				testkit.Equal(t, inner.onHost("grep -Rl PLANTED . || true"), "")
			})
		}
		s.Sh("chmod +x .git/hooks/disabled || true; truncate -s 20 .git/config || true")
		testkit.Equal(s, s.onHost(own), before)
		testkit.Contains(s, s.Console(), `refused "/workspace/.git/hooks/pre-commit": the host's git would run it`, `it sets "core.fsmonitor"`)
	},
	"an old handle or link does not reach git's settings": func(s *Sandbox) {
		s.shareRepository("")
		p := s.python(
			"os.makedirs('bare/objects'); os.makedirs('new/g'); _ = os.system('git init -q other')",
			"names = ['bare/config', 'new/g/config', 'draft']; files = [open(n, 'w+b', 0) for n in names]",
			"for i, f in enumerate(files): _ = f.write(b'#' * 99 + b'\\n'); os.link(names[i], f'link{i}')",
			"maps = [mmap.mmap(f.fileno(), 99) for f in files]",
			"os.mkdir('bare/refs'); os.rename('new/g', 'new/.git'); os.rename('draft', 'other/.git/config')",
			"own = open('.git/config', 'ab', 0)",
		)
		for range 2 {
			p.expect("for f, m in zip(files, maps): _ = f.write(b'PLANTED'); m[:7] = b'PLANTED'", "None")
			p.expect("own.write(b'[core] pager = PLANTED\\n')", "EACCES")
			p.expect("own.write(b'[user] name = me\\n')", "17")
			testkit.Equal(s, s.onHost("grep -rl PLANTED . | sort | xargs"), "./link0 ./link1 ./link2")
			s.Hibernate()
			s.Wake()
		}
	},
	"a repository that the host moves away is out of reach": func(s *Sandbox) {
		s.shareRepository("git init -q nested")
		p := s.python("d = os.open('nested/.git/hooks', os.O_RDONLY)", "log, lock = (os.open(n, os.O_WRONLY | os.O_CREAT) for n in ('nested/log', '.git/config.lock'))")
		s.onHost("mv nested ..; rm .git/config.lock")
		// It is refused, or else the folder counts as deleted.
		testkit.Contains(s, "EACCES ENOENT", p.ask("os.open('pre-commit', os.O_CREAT, dir_fd=d)"))
		s.onHost("test ! -e ../nested/.git/hooks/pre-commit")
		s.Sh("fails stat nested/log; fails stat .git/config.lock")
		s.Hibernate()
		s.Wake()
		p.expect("os.write(log, b'x')", "1")
	},
	"hooks and settings that the host keeps among its files are guarded too": func(s *Sandbox) {
		s.shareRepository(`mkdir -p scripts/git; touch scripts/git/lint scripts/other; ln -s ../../scripts/git/lint .git/hooks/pre-commit
			git config include.path ../shared.ini; printf '[include]\npath = more.ini\n' > shared.ini
			git init -q web; mkdir -p web/.husky/_; git -C web config core.hooksPath .husky/_
			git init -q linked; mkdir linked/tools; rm -r linked/.git/hooks; ln -s ../tools linked/.git/hooks`)
		s.Sh("echo > scripts/other; mkdir .husky; touch .husky/free; git config -f shared.ini user.name me; git -C web config user.name me")
		s.refused("", "hook scripts/git/lint")
		s.refused("mv scripts moved; hook moved/git/lint", "mv moved scripts")
		s.refused("", "ln -s moved scripts")
		s.refused("", "setting shared.ini")
		s.refused("", "setting more.ini")
		s.refused("", "hook web/.husky/_/pre-commit")
		s.refused("", "hook web/.husky/pre-commit")
		s.refused("", "mv web/.git web/aside")
		s.refused("", "hook linked/tools/pre-commit")
		s.onHost(`git config core.hooksPath "$PWD/later"`)
		s.refused("mkdir later", "hook later/pre-commit")
		s.Sh("rm -rf web linked")
	},
	"everyday git works, and the host's git agrees": func(s *Sandbox) {
		s.shareRepository("printf 'work/\\n*.git/\\n' > .git/info/exclude")
		s.Sh(gitHelpers + `git config user.name 'A "quoted" name'; git config user.email a@localhost; git config --unset user.email
			git init -q --bare origin.git; git remote add origin "$PWD/origin.git"; git push -qu origin main
			git remote add web https://user@example.invalid/a/b.git; git remote set-url web git@example.invalid:a/b.git; git remote rename web other; git remote remove other
			git checkout -qb hooks/config -t origin/main; commit a; git branch -m config; git push -qu origin config; git fetch -q --prune
			git checkout -q main; commit b; echo > file; git stash -q; git stash pop -q; commit; git checkout -q config; git rebase -q main; commit a
			GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi -s ort main; git checkout -q main; git merge -q config; git branch -qD config
			git revert --no-edit HEAD HEAD~ >/dev/null; git tag v1; git gc -q; git maintenance run --quiet
			mkdir work; cd work; git clone -q .. clone; git clone -q --depth 1 -b main "file://$PWD/../origin.git" shallow; git init -q lib; (cd lib; commit)
			cd clone; ln -s file link; git submodule -q add /workspace/work/lib deps/lib; commit; (cd deps/lib; commit); git mv deps/lib lib; commit
			git worktree add -q ../tree; (cd ../tree; commit); git worktree move ../tree ../moved; git worktree add -q /tmp/tree -b outside; git worktree remove /tmp/tree
			git sparse-checkout set src; git sparse-checkout disable; cd ..
			git clone -q clone second; mv second renamed; (cd renamed; git update-index --index-version 4 --split-index; commit; echo >> file; echo y | git commit -qpm part >/dev/null)
			git init -q --object-format=sha256 wide; (cd wide; commit; commit); cp -a wide wider
			for i in $(seq 400); do printf '[branch "b%s"]\n\tremote = origin\n\tmerge = refs/heads/b\n' $i; done >> clone/.git/config
			cp -a clone copied; mkdir unpacked; tar c clone | tar x -C unpacked; cmp clone/.git/config unpacked/clone/.git/config; git -C unpacked/clone status -s`)
		testkit.Equal(s, strings.Count(s.Console(), "refused"), 0)
		testkit.Equal(s, s.onHost(gitHelpers+`exec 2>&1; git own; git config user.name; git config core.symlinks || true; git fsck --no-dangling; git status --short
			for copy in clone copied; do (cd work/$copy; git status --short; git submodule -q update; cd lib; basename "$(git rev-parse --show-toplevel)"); done`),
			"own\nA \"quoted\" name\nlib\nlib")
		s.Sh("rm -rf .git *")
		testkit.Equal(s, s.onHost("ls -A"), "")
	},
	"git's names are free outside its folders": func(s *Sandbox) {
		s.shareRepository("")
		s.Sh(gitHelpers + `mkdir -p src/hooks src/objects config hooks; hook src/hooks/pre-commit; setting src/config; ln -s src/config HEAD; mv src lib`)
	},
	"it can be allowed git's hooks": func(s *Sandbox) {
		s.Spec.AllowGitHooks = true
		s.shareRepository("")
		s.Sh(gitHelpers + "hook .git/hooks/pre-commit; setting .git/config")
		testkit.Contains(s, s.onHost(gitHelpers+"commit 2>&1"), "PLANTED")
	},
}
