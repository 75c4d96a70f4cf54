package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// dockerfile writes app/Dockerfile.
func (w *world) dockerfile(text string) {
	w.onHost("mkdir -p app")
	OK(w, os.WriteFile(filepath.Join(w.dir, "app", "Dockerfile"), []byte(text), 0o644))
}

// buildApp builds the folder app as the image app, and returns the numbers of the steps that ran.
func (w *world) buildApp(args ...string) (ran string) {
	w.Helper()
	r := w.try(append(words("image build app --as app"), args...)...)
	if r.code != 0 {
		w.Fatal(r.stderr)
	}
	for line := range strings.Lines(r.stderr) {
		if number, _, ok := strings.Cut(line, "/"); ok && line[0] == '[' && !strings.HasSuffix(line, "(cached)\n") {
			ran += number[1:]
		}
	}
	return ran
}

// assertNoBuilders is for a store with no sandboxes.
func (w *world) assertNoBuilders() {
	w.Helper()
	w.eventually("the builder is cleared away", func() bool {
		return w.onHost("find store/{*/{disks,runs,trash},consoles,network,processes} -mindepth 1 2>/dev/null || true") == "" && len(w.processes()) <= 1
	})
	Equal(w, w.lull("ls", "--all", "--json"), "[]")
}

func TestADockerfileBuildsWhatDockerWould(t *testing.T) {
	w := newWorld(t)
	w.dockerfile(`ARG BASE=lab
FROM $BASE AS tools
ARG WORD
RUN --mount=type=cache,target=/cache <<END
#!/bin/bash -e
test -d /cache -a $PWD = /
mkdir -m 700 /out; echo $WORD > /out/word; ln /out/word /out/same; chown 7:8 /out/word; chmod 4750 /out/word
sleep 1000 &
END
FROM lab AS unused
RUN false
FROM scratch AS files
COPY --from=tools /ou? /out
FROM lab
RUN useradd -m me && rm /etc/issue
COPY --from=files / /got
USER me
WORKDIR /srv/app
COPY --chown=me . .
COPY --link --chmod=u+x src/*.sh <<note bin/
for $PATH, "quoted"
note
ADD root.tar.gz notes.tar /
ENV GREETING="hello there"
ENTRYPOINT ["sh", "-c", "echo $GREETING $0 > said"]
CMD ["you"]`)
	w.onHost(`cd app; mkdir -p src/empty root/bin; echo true > src/run.sh; touch -d @1000000000 src/run.sh; echo secret > ../outside; ln -s ../outside link
		echo tool > root/bin/tool; tar -C root --owner=5 --group=6 -czf root.tar.gz bin; rm -r root; echo plain > notes.tar
		touch key.pem; printf '*.pem\n*.tar*\n!root*\n!notes*' > .dockerignore`)
	Equal(t, w.buildApp("--build-arg", "WORD=built"), "12345678")
	w.assertNoBuilders()

	w.lull(words("create a --image app --entrypoint --start")...)
	w.lull(words("wait a --state completed")...)
	Equal(t, w.sh("a", `id -un; pwd; hostname; cat /etc/hostname said /bin/tool /notes.tar; cut -c1-19 bin/note; grep -o '".*' bin/note; readlink link /bin; ls -A . /got | xargs
		stat -c '%n %u:%g %a' . bin/run.sh src/empty /got/out /bin/tool; stat -c %Y src/run.sh; test ! -e /etc/issue; ! grep lull-build /etc/hosts`), `me
/srv/app
a
a
hello there you
tool
plain
for /usr/local/sbin
"quoted"
../outside
usr/bin
.: .dockerignore Dockerfile bin link notes.tar root.tar.gz said src /got: out
. 1000:1000 755
bin/run.sh 0:0 744
src/empty 1000:1000 755
/got/out 0:0 700
/bin/tool 5:6 644
1000000000`)
	Equal(t, w.lull(words("exec a --user root -- stat -c %u:%g,%a,%h,%s /got/out/word")...), "7:8,4750,2,6")
}

func TestAStepRunsOnlyWhenWhatItReadsChanges(t *testing.T) {
	w := newWorld(t)
	const steps = "FROM lab\nCOPY list /\nARG V=1\nRUN echo $V\n"
	w.dockerfile(steps)
	w.onHost("echo 1 > app/list")
	current := func() string { return decode[api.Image](w, "image", "build", "app", "-t", "app").Build }
	Equal(t, w.buildApp(), "12")
	first := current()
	w.onHost("touch -d yesterday app/list app/other")
	w.dockerfile("\uFEFF# A comment.\r\n" + strings.ReplaceAll(steps, "\n", "\r\n"))
	w.lull("host", "stop")
	Equal(t, w.buildApp(), "")
	Equal(t, current(), first)
	w.dockerfile(steps + "CMD x")
	Equal(t, w.buildApp(), "")
	Equal(t, current() == first, false)
	Equal(t, w.buildApp("--build-arg", "V=2"), "2")
	Equal(t, w.buildApp("--no-cache"), "12")
	w.onHost("chmod +x app/list")
	Equal(t, w.buildApp(), "12")
}

func TestABuildThatCannotWorkSaysWhy(t *testing.T) {
	w := newWorld(t)
	build := words("image build app --as app")
	for text, says := range map[string]string{
		"ONBUILD RUN true":       "line 3: ONBUILD is not supported",
		"ADD https://a.test/x /": "line 3: ADD of a URL is not supported",
		"COPY missing /":         `line 3 (COPY missing /): there is no "missing"`,
		"COPY link /":            `there is no "link"`,
	} {
		w.dockerfile("FROM lab\nRUN true\n" + text)
		w.onHost("touch outside; ln -sf $PWD/outside app/link")
		r := w.try(build...)
		Contains(t, r.stderr, says, "\nnext: ")
		Equal(t, r.code != 0 && strings.HasPrefix(r.stderr, "lull: "), true)
	}

	w.dockerfile("FROM lab\n\nRUN printf 'one\\n\\033]52;c;eA==\\a\\033[2Jtwo' >&2; exit 3")
	r := w.try(build...)
	Contains(t, r.stderr, "\none\ntwo\nlull: ", "line 3 (RUN printf", "exited with code 3; its last output:\n  one\n  two\n")
	Equal(t, fmt.Sprint(r.code, strings.Contains(r.stderr, "\x1b")), "1 false")
	w.dockerfile("FROM lab\nCOPY --from=lab /missing /")
	w.refused(1, build, "line 2", "/missing: no such file")
	w.dockerfile("FROM lab\nCOPY --chown=who Dockerfile /")
	w.refused(1, build, "line 2", `no user "who"`)
	w.assertNoBuilders()

	w.refused(2, words("image build app"), "--as NAME")
	w.refused(1, words("image build --as app"), "there is no file Dockerfile")
	w.onHost("ln -sf ../outside app/Dockerfile")
	w.refused(2, build, "cannot read app/Dockerfile", "no link that leads out of app")
	w.onHost("rm app/Dockerfile; mkfifo app/Dockerfile")
	w.refused(2, build, "not a regular file")
	Equal(t, strings.Contains(w.lull("image", "ls"), "app"), false)
}

func TestADockerfileIsBuiltUnderItsSandboxsPolicy(t *testing.T) {
	i := newIsland(t, "")
	i.name(farPublic, "a.test")
	i.serveWeb(http.HandlerFunc(sayHost))
	i.dockerfile("FROM lab\nRUN curl -sS https://a.test > /got && env | cat - /proc/mounts > /seen")
	create := words("create a --dockerfile app/Dockerfile --workspace shared --env OWN=1")
	i.refused(1, create, "line 2", "code 6", "the network refused it a.test", "--allow a.test")
	i.assertNoBuilders()
	i.lull(append(create, "--allow", "a.test")...)
	Equal(t, i.inspect("a").Image, "a-image")
	Equal(t, i.sh("a", "cat /got; ! grep -e OWN= -e /workspace /seen"), "a.test")

	// None of these reaches the step that would fail.
	i.dockerfile("FROM lab\nRUN false")
	i.refused(1, create, "already a sandbox named a")
	i.refused(2, words("create B --dockerfile app/Dockerfile"), "not a legal name")
	i.refused(2, words("create b --dockerfile app/Dockerfile --image lab"), "excludes --image")
	i.refused(2, words("create b --dockerfile app/Dockerfile --workspace /etc"), "/etc")
	Contains(t, i.try(words("up a -d --dockerfile app/Dockerfile")...).stderr, "ignored: --dockerfile")
}

// startSlowBuild returns once a step is running. Nothing more of its output is read.
func (w *world) startSlowBuild(command string) *exec.Cmd {
	w.dockerfile("FROM lab\nRUN echo begun; " + command)
	cmd := w.command(words("image build app --as app")...)
	lines := bufio.NewScanner(Must(cmd.StderrPipe()))
	OK(w, cmd.Start())
	for lines.Scan() && lines.Text() != "begun" {
	}
	Equal(w, lines.Text(), "begun")
	return cmd
}

func TestAnInterruptedBuildLeavesNothing(t *testing.T) {
	w := newWorld(t)
	events := Must(w.api.Events(w.ctx, ""))
	cmd := w.startSlowBuild("sleep 1000")
	Equal(t, w.lull("ls", "--all", "--json"), "[]")
	w.refused(1, words("inspect lull-build"), "no sandbox")
	OK(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait()
	w.assertNoBuilders()

	cmd = w.startSlowBuild("sleep 1000")
	w.kill(w.only("lull-sentry"))
	_ = cmd.Wait()
	Equal(t, cmd.ProcessState.ExitCode(), 1)
	w.assertNoBuilders()

	// A caller that has stopped reading does not hold the host up.
	cmd = w.startSlowBuild("yes")
	Equal(t, len(decode[api.HostStopped](w, "host", "stop").Hibernated), 0)
	_, _ = cmd.Process.Kill(), cmd.Wait()
	w.assertNoBuilders()
	for event, err := events.Next(); err == nil; event, err = events.Next() {
		Equal(t, event.Type, api.EventProgress)
	}

	cmd = w.startSlowBuild("sleep 1000")
	w.kill(w.host().PID)
	_ = cmd.Wait()
	Equal(t, cmd.ProcessState.ExitCode(), 1)
	Equal(t, w.lull("ls", "--all", "--json"), "[]")
	w.lull("host", "start")
	w.assertNoBuilders()
}

func TestAPlainUserBuildsFromScratch(t *testing.T) {
	needRoot(t)
	const uid = 47124
	w := emptyWorld(t)
	// The user exists only in this test's mount namespace.
	for path, text := range map[string]string{
		"/etc/passwd": fmt.Sprintf("%sbuilder:x:%d:%[2]d::/nonexistent:/bin/sh\n", Must(os.ReadFile("/etc/passwd")), uid),
		"/etc/subuid": "builder:4100000:65536\n", "/etc/subgid": "builder:4100000:65536\n",
	} {
		file := filepath.Join(Must(os.MkdirTemp(scratch, "etc-")), "file")
		OK(t, os.WriteFile(file, []byte(text), 0o644))
		OK(t, syscall.Mount(file, path, "", syscall.MS_BIND, ""))
		defer func() { _ = syscall.Unmount(path, syscall.MNT_DETACH) }()
	}
	OK(t, os.Chown(w.dir, uid, uid))
	w.user = &syscall.Credential{Uid: uid, Gid: uid}
	w.adopt(subject)
	w.dockerfile("FROM scratch\nCOPY --chown=7 --chmod=700 lull /bin/\nUSER 7\nRUN [\"lull\", \"--version\"]")
	w.onHost("cp " + program + " app; mkdir -m 0 app/closed")
	w.refused(1, words("image build app --as app"), "closed/: permission denied", ".dockerignore")
	w.onHost("echo closed > app/.dockerignore")
	w.lull(words("create a --dockerfile app/Dockerfile")...)
	Equal(t, w.lull(words("exec a -- lull --version")...), w.lull("--version"))
	files := decode[[]api.File](w, "files", "a", "/bin")
	Equal(t, fmt.Sprint(files[0].UID, files[0].GID, " ", files[0].Mode), "7 7 0700")
	w.lull("rm", "a", "--force")
	Equal(t, w.onHost("find store/*/{disks,trash} -mindepth 1"), "")
}
