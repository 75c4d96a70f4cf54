package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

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
