package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"lull/api"
	"lull/client"
	. "lull/internal/testkit"
)

const describeTree = `find . -printf '%p %y %m %l\n' | LC_ALL=C sort; find . -type f -printf '%p %n %Ts\n' | LC_ALL=C sort; find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum`

func TestCopyBothWaysWithNoToolsInTheImage(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.onHost(`mkdir -p tree/deep/er tree/empty; cd tree; head -c 5000001 /dev/urandom > large; : > 'é a:b'; echo x > deep/er/run; chmod 751 deep/er/run
		ln large deep/hard; ln -s /etc/passwd out; ln -s none dangling; touch -d 2001-02-03 large; chmod 555 deep/er`)
	t.Cleanup(func() { w.onHost("chmod -R u+w tree back") })
	want := w.onHost("cd tree; " + describeTree)
	Equal(t, decode[api.Copied](w, "cp", "tree", "a:"), api.Copied{Files: 6, Bytes: 5000003})
	Equal(t, w.sh("a", "cd tree; "+describeTree), want)

	w.lull("cp", "--user", "1000", "tree/deep", "a:/tmp/owned")
	Equal(t, w.sh("a", "find /tmp/owned -printf '%U\n' | uniq"), "1000")
	w.sh("a", "mkfifo /tmp/owned/pipe; cp /bin/true /tmp/owned/root; chmod 4755 /tmp/owned/root; rm -rf /bin /sbin /usr /lib /lib64 /etc")
	Contains(t, w.try("cp", "a:/tmp/owned", ".").stderr, "left out 1 device or named pipe")
	Equal(t, w.onHost("stat -c %a owned/root; test ! -e owned/pipe; chmod -R u+w owned"), "755")
	w.lull("restart", "a")
	w.lull("hibernate", "a")
	for range 2 {
		w.lull("cp", "a:tree/.", "back")
		Equal(t, w.onHost("cd back; "+describeTree), want)
	}
	w.is("a", api.Running, "user_files")
	Contains(t, w.lull("files", "a", "tree"), "deep/", "out -> /etc/passwd", "4.8 MiB")
	Contains(t, w.lull("files", "a:tree/deep/er/run"), "0751")

	tar := w.try("cp", "a:tree/deep", "-").stdout
	Equal(t, w.pipe(strings.NewReader(tar), "cp", "-", "a:/tmp/unpacked").code, 0)
	Equal(t, decode[[]api.File](w, "files", "a", "/tmp/unpacked/deep")[1].Size, 5000001)
}

func TestCopyMistakes(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.onHost("mkdir folder; head -c 20M /dev/zero > folder/large; echo precious > precious")
	w.sh("a", "echo text > file; ln -s "+w.dir+"/precious link; touch $'\\e[2Jname'; mkdir -p /tmp/$(printf 'd/%.0s' {1..600})")
	for line, says := range map[string]string{
		"cp none a:": "none: no such file", "cp a:none .": "/workspace/none: no such file", "cp folder a:file": "not a directory",
		"cp folder a:/none/deeper": "no such file", "cp a:file none/deeper": "no such file", "cp folder none:": "no sandbox",
		"cp a:/tmp/d deep":        "in a: folders are nested more than 512 deep",
		"cp precious a:/dev/null": "is not replaced", "cp folder a:/proc": "in a:", "files a /none": "no such file",
	} {
		w.refused(1, words(line), says)
	}
	Contains(t, w.pipe(strings.NewReader("text"), "cp", "-", "a:").stderr, "not a whole, uncompressed tar")
	w.refused(2, words("cp folder other"), "exactly one side")
	w.refused(2, words("cp a:file a:other"), "exactly one side")
	w.lull("cp", "a:link", "out")
	w.refused(1, words("cp a:file out"), "out: it is a link")
	Equal(t, w.onHost("test -L out; cat precious"), "precious")
	Equal(t, strings.Contains(w.lull("files", "a"), "\x1b"), false)
}

func TestCopyOfARepositoryIntoTheSharedFolder(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "shared")
	w.sh("a", "cd /tmp; git init -q repository; cd repository; touch f; git add f; git -c user.name=a -c user.email=a@localhost commit -qm first")
	w.lull("cp", "a:/tmp/repository", ".")
	for range 2 {
		w.lull("cp", "repository", "a:")
	}
	w.onHost("diff -r repository shared/repository; touch repository/.git/hooks/pre-commit")
	w.refused(1, words("cp repository a:"), "hooks/pre-commit: permission denied", "lull console a")
}

func TestFileCalls(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "shared")
	c, ctx := w.api, w.ctx
	read := func(path string) string {
		f := Must(c.ReadFile(ctx, "a", path))
		defer func() { _ = f.Close() }()
		return string(Must(io.ReadAll(f)))
	}
	fails := func(code api.Code) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			Equal(t, fmt.Sprint(api.IsCode(err, code), " ", err), fmt.Sprint(true, " ", err))
		}
	}
	file := Must(c.WriteFile(ctx, "a", "/srv/new/a?b&c", strings.NewReader("one"), client.FileOptions{Mode: "750", User: "1000:5"}))
	Equal(t, fmt.Sprint(file.Name, " ", file.Type, " ", file.Mode, " ", file.Size, file.UID, file.GID), "a?b&c file 0750 3 1000 5")
	file = Must(c.WriteFile(ctx, "a", "/srv/new/a?b&c", strings.NewReader("second"), client.FileOptions{}))
	Equal(t, fmt.Sprint(file.Mode, " ", file.UID), "0750 1000")

	_, err := c.WriteFile(ctx, "a", "/srv/new/a?b&c", io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)), iotest.ErrReader(io.ErrNoProgress)), client.FileOptions{})
	Equal(t, errors.Is(err, io.ErrNoProgress), true)
	w.eventually("the draft has gone", func() bool { return len(Must(c.ListFiles(ctx, "a", "/srv/new"))) == 1 })
	Equal(t, read("/srv/new/a?b&c"), "second")
	Contains(t, read("/proc/meminfo"), "MemTotal")

	Must(c.MoveFile(ctx, "a", "/srv/new", "/dev/shm/new"))
	Equal(t, Must(c.StatFile(ctx, "a", "/dev/shm/new/a?b&c", false)).GID, 5)
	Equal(t, Must(c.MoveFile(ctx, "a", "/dev/shm/new", "moved")).Type, api.TypeDir)
	Equal(t, w.onHost("cat shared/moved/*"), "second")
	fails(api.CodeNotFound)(c.StatFile(ctx, "a", "/srv/new", false))
	fails(api.CodeRefused)(c.ReadFile(ctx, "a", "moved"))
	fails(api.CodeRefused)(c.ReadFile(ctx, "a", "/dev/zero"))
	fails(api.CodeRefused)(c.ListFiles(ctx, "a", "/etc/passwd"))
	fails(api.CodeInvalid)(c.MakeFolder(ctx, "a", "new", client.FileOptions{Mode: "rwx"}))
	fails(api.CodeInvalid)(c.StatFile(ctx, "a", strings.Repeat("a/", 3000), false))
	fails(api.CodeRefused)(nil, c.RemoveFile(ctx, "a", "moved", false))
	fails(api.CodeRefused)(nil, c.RemoveFile(ctx, "a", "", true))
	fails(api.CodeNotFound)(nil, c.RemoveFile(ctx, "a", "none", true))
	OK(t, c.RemoveFile(ctx, "a", "moved", true))
	Equal(t, len(Must(c.ListFiles(ctx, "a", ""))), 0)

	Equal(t, Must(c.MakeFolder(ctx, "a", "/srv/w/x", client.FileOptions{Mode: "700"})).Mode, "0700")
	watch := Must(c.WatchFiles(ctx, "a", "/srv/w", true))
	defer func() { _ = watch.Close() }()
	sees := func(kind, path string) {
		for Must(watch.Next()) != (api.FileChange{Type: kind, Path: path}) {
		}
	}
	w.sh("a", "mkdir -p /srv/w/x/y/z; touch /srv/w/x/y/z/f")
	sees("create", "/srv/w/x/y/z/f")
	w.lull("hibernate", "a")
	w.sh("a", "cd /srv/w/x/y/z; echo > f; rm f")
	sees("write", "/srv/w/x/y/z/f")
	sees("remove", "/srv/w/x/y/z/f")
}

func TestALargeCopyOutlivesDozingInBoundedMemory(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--memory", "64M", "--start")
	sum := w.onHost(fmt.Sprintf("head -c %dM /dev/urandom | tee large | cksum", max(feasible(400), 150)))
	for _, args := range []string{"cp large a:", "cp a:large back"} {
		cp := w.command(words(args)...)
		OK(t, cp.Start())
		w.do("a", api.Hibernate, api.Wake, api.Pause, api.Resume, api.Hibernate, api.Wake)
		OK(t, cp.Wait())
	}
	Equal(t, w.onHost("cksum < back"), sum)
	var peak int
	Must(fmt.Sscan(w.onHost(fmt.Sprintf("awk '/VmHWM/ {print $2}' /proc/%d/status", w.host().PID)), &peak))
	if peak > 100<<10 {
		t.Fatal("the host took", peak>>10, "MiB")
	}
}
