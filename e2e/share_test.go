package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

const hostOwner = 1234

// ownersWorld is a world of the plain user hostOwner, who exists only in the
// tests' mount namespace.
func ownersWorld(t *testing.T) *world {
	subordinate := "owner:5000000:65536\n"
	for path, text := range map[string]string{
		"/etc/passwd": fmt.Sprintf("owner:x:%d:%[1]d::/nonexistent:/bin/sh\n%s", hostOwner, Must(os.ReadFile("/etc/passwd"))),
		"/etc/subuid": subordinate, "/etc/subgid": subordinate,
	} {
		file := filepath.Join(Must(os.MkdirTemp(scratch, "etc-")), "file")
		OK(t, os.WriteFile(file, []byte(text), 0o644))
		OK(t, syscall.Mount(file, path, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { _ = syscall.Unmount(path, syscall.MNT_DETACH) })
	}
	w := emptyWorld(t)
	OK(t, os.Chown(w.dir, hostOwner, hostOwner))
	w.user = &syscall.Credential{Uid: hostOwner, Gid: hostOwner}
	// The user may be unable to reach the source tree.
	bin := Must(os.MkdirTemp(scratch, "bin-"))
	w.env = append(w.env, "PATH="+bin+":"+os.Getenv("PATH"))
	OK(t, os.Chmod(bin, 0o755))
	OK(t, os.WriteFile(bin+"/mmdebstrap", []byte("#!/bin/sh\nexec cat \"$0.tar\"\n"), 0o755))
	OK(t, os.WriteFile(bin+"/mmdebstrap.tar", nil, 0o644))
	OK(t, syscall.Mount(Must(fixture.LabTar()), bin+"/mmdebstrap.tar", "", syscall.MS_BIND, ""))
	t.Cleanup(func() { _ = syscall.Unmount(bin+"/mmdebstrap.tar", syscall.MNT_DETACH) })
	return w
}

// forRootAndOwner runs test with Lull run by root, and by hostOwner. Sandbox a
// shares that user's folder, in which asOwner runs a script.
func forRootAndOwner(t *testing.T, options string, test func(w *world, asOwner func(string) string)) {
	needRoot(t)
	for name, open := range map[string]func(*testing.T) *world{"root": func(t *testing.T) *world { return newWorld(t) }, "rootless": ownersWorld} {
		t.Run(name, func(t *testing.T) {
			w := open(t)
			OK(t, os.Chmod(w.dir, 0o755))
			w.onHost(fmt.Sprintf("install -d -o %d -g %[1]d project", hostOwner))
			w.lull(words("create a --start --workspace project " + options)...)
			owner := *w
			owner.user = &syscall.Credential{Uid: hostOwner, Gid: hostOwner}
			test(w, func(script string) string { return owner.onHost("cd project; export HOME=/nonexistent; " + script) })
		})
	}
}

func (w *world) shAs(user, script string) string {
	w.Helper()
	return w.lull("exec", "a", "--user", user, "--", "bash", "-ec", script)
}

func TestEachSideEditsTheOthersFiles(t *testing.T) {
	forRootAndOwner(t, "", func(w *world, asOwner func(string) string) {
		sides := map[string]func(string) string{
			"host": asOwner,
			"root": func(script string) string { return w.shAs("0", script) },
			"user": func(script string) string { return w.shAs("1000", script) },
		}
		const commit = "git -c user.name=a -c user.email=a@localhost commit -q"
		asOwner("git init -q; touch plain; install /dev/null program; git add .; " + commit + " -m first")
		for maker, make := range sides {
			for editor, edit := range sides {
				make("umask 077; mkdir d; echo " + maker + " > d/f; git init -q d/nested")
				Equal(w, edit(`exec 2>&1; echo `+editor+` >> d/f; chmod 640 d/f; chmod 750 d; touch -d 2001-01-01 d/f d; touch d/new
					git -C d/nested status --short; mv d e; mv e/f e/g; stat -c %a e/g; cat e/g; rm -r e`), "640\n"+maker+"\n"+editor)
			}
			Equal(w, make("exec 2>&1; git status --short; echo "+maker+" >> plain; "+commit+" -am more; git status --short"), "")
		}

		w.shAs("0", `mkdir /tmp/d; echo text > /tmp/d/f; chown -R 42:43 /tmp/d; chmod -R go= /tmp/d; tar cf /tmp/d.tar -C /tmp d
			cp -a /tmp/d copied; tar xf /tmp/d.tar; chown -R 0:0 plain .git; chown nobody .`)
		w.shAs("1000", "cp -a copied again; cp -a /etc/passwd .; rm -r d; tar xf /tmp/d.tar; chown 1000:1000 d/f; echo more | tee -a plain {d,copied,again}/f")
		Equal(w, asOwner("cat d/f; rm -r d copied again passwd; git status --short; find . -printf '%U:%G\n' | sort -u"), "text\nmore\n M plain\n1234:1234")

		w.shAs("0", "git config --system user.name mine")
		w.lull("restart", "a")
		Equal(w, w.shAs("0", "git config --system --list"), "safe.directory=*\nuser.name=mine")
	})
}

func TestGitHooksAreRefusedUnlessAllowed(t *testing.T) {
	forRootAndOwner(t, "", func(w *world, asOwner func(string) string) {
		const plant = "echo 'echo planted' > .git/hooks/pre-commit && git config core.pager planted"
		asOwner("git init -q; git init -q --bare .git/origin")
		w.shAs("1000", `git config user.name a; git config user.email a@localhost; git remote add origin .git/origin
			git checkout -qb work; git commit -q --allow-empty -m first; git push -qu origin work`)
		Contains(w, w.try("exec", "a", "--", "sh", "-c", plant).stderr, "Permission denied")
		Contains(w, w.lull("console", "a"), `refused "/workspace/.git/hooks/pre-commit"`, "--allow-git-hooks")
		Equal(w, asOwner("git config branch.work.remote; stat -c %u .git/config; find .git -name pre-commit"), "origin\n1234")

		w.lull(words("create b --workspace project --allow-git-hooks")...)
		Equal(w, [2]bool{w.inspect("a").AllowGitHooks, w.inspect("b").AllowGitHooks}, [2]bool{false, true})
		w.sh("b", plant)
		Equal(w, asOwner("git config core.pager"), "planted")
	})
}

func TestWatchersHearTheHostWithNoLullHost(t *testing.T) {
	forRootAndOwner(t, "", func(w *world, asOwner func(string) string) {
		// It makes a folder in answer to each name that the host closes.
		w.lull("exec", "a", "--user", "1000", "--", "python3", "-c", `
import ctypes, os
libc = ctypes.CDLL(None)
inotify = libc.inotify_init()
assert libc.inotify_add_watch(inotify, b".", 8) > 0
if os.fork(): os._exit(0)
while True: os.makedirs(b"saw-" + os.read(inotify, 32)[16:].rstrip(b"\0"), exist_ok=True)`)
		answers := func(name string) {
			began := time.Now()
			w.eventually("the watcher sees "+name, func() bool {
				_, err := os.Stat(filepath.Join(w.dir, "project", "saw-"+name))
				return err == nil
			})
			if took := time.Since(began); took > time.Second {
				w.Errorf("the watcher saw %s after %v", name, took)
			}
		}
		for _, verb := range words("pause sleep hibernate") {
			w.lull(verb, "a")
			asOwner("echo > in-" + verb)
			w.lull("start", "a")
			answers("in-" + verb)
			w.kill(w.host().PID)
			asOwner("echo > " + verb)
			answers(verb)
		}
	})
}

func TestHostWatchesEndWithTheGuests(t *testing.T) {
	w := newWorld(t)
	w.onHost("mkdir -p project/{a,b,c}")
	w.lull(words("create a --start --workspace project")...)
	held := func() string {
		// A keeper may have watches of its own. These are for the guest's mask, and for deletion.
		return w.onHost(fmt.Sprintf("cat /proc/%d/fdinfo/* 2>/dev/null | grep -c '^inotify.*402 ignored' || true", w.only("lull-keeper")))
	}
	Equal(t, held(), "0")
	w.sh("a", `python3 -c "
import ctypes, os, signal
libc = ctypes.CDLL(None)
inotify = libc.inotify_init()
wds = [libc.inotify_add_watch(inotify, path, 2) for path in (b'a', b'b', b'c', b'/tmp')]
libc.inotify_rm_watch(inotify, wds[0])
if not os.fork(): signal.pause()"`)
	for range 2 {
		w.eventually("two watches are left", func() bool { return held() == "2" })
		w.do("a", api.Hibernate, api.Wake)
	}
	w.sh("a", "pkill python3")
	w.eventually("no watch is left", func() bool { return held() == "0" })
}

func TestLocalFoldersAreOnTheRootDisk(t *testing.T) {
	forRootAndOwner(t, "--local ./node_modules/ --local web/.cache --local node_modules", func(w *world, asOwner func(string) string) {
		Equal(w, fmt.Sprint(w.inspect("a").Local), "[node_modules web/.cache]")
		w.shAs("0", "touch node_modules/root")
		w.shAs("1000", "touch node_modules/user web/.cache/user")
		Equal(w, asOwner("ls -A; mkdir node_modules; touch node_modules/host"), "")
		const list = "find . -type f | sort | xargs"
		for _, verb := range words("hibernate stop") {
			w.lull(verb, "a")
			Equal(w, w.sh("a", list), "./node_modules/root ./node_modules/user ./web/.cache/user")
		}
		Contains(w, w.lull("set", "a", "--local", "web/.cache"), "local folders web/.cache: applies at the next start")
		w.lull("restart", "a")
		Equal(w, w.sh("a", list), "./node_modules/host ./web/.cache/user")
		w.lull("reset", "a", "-y")
		Equal(w, w.shAs("1000", "touch web/shared; "+list), "./node_modules/host ./web/shared")
		Equal(w, asOwner("find . -mindepth 1 -user 1234 | sort | xargs"), "./node_modules ./node_modules/host ./web ./web/shared")
		Contains(w, w.lull("set", "a", "--local", ""), "local folders none")
	})
}

func TestBadSharingOptionsChangeNothing(t *testing.T) {
	w := newWorld(t)
	for folder, why := range map[string]string{
		"": "empty", "/workspace/x": "absolute", "a/../../x": `".."`, "./": "whole shared folder", "a\nb": "plain text",
		strings.Repeat("x", 256): "too long", strings.Repeat("x/", 2000): "more than", "deps/inner": `inside "deps"`,
	} {
		w.refused(2, append(words("create a --workspace project --local deps --local"), folder), why)
	}
	w.refused(2, words("create a --local deps"), "isolated")
	w.refused(2, words("create a --allow-git-hooks"), "isolated")
	Equal(t, w.onHost("ls"), "store")
	w.lull("create", "a")
	w.refused(2, words("set a --local deps"), "isolated")
}
