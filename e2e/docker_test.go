//go:build vm

package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lull/api"
	"lull/internal/engine/vm/kit"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

// awaitOutput follows the output of a command until a line has text.
func (w *world) awaitOutput(text string, args ...string) {
	w.Helper()
	cmd := w.command(args...)
	lines := bufio.NewScanner(Must(cmd.StdoutPipe()))
	cmd.Stderr = cmd.Stdout
	OK(w, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var said strings.Builder
	for lines.Scan() {
		if said.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), text) {
			return
		}
	}
	w.Fatalf("lull %q never said %q:\n%s", args, text, &said)
}

func (w *world) startDockerd(process string) {
	w.Helper()
	// It gives containerd 15 s to start, which an emulated CPU on a busy host can miss.
	w.lull("run", "a", "-d", "--restart", "on-failure", "--name", process, "--", "dockerd")
	w.awaitOutput("API listen on", "logs", "a", process, "-f")
}

// countingServer tells each caller its number, which only the shell's memory has.
const countingServer = `mkfifo /ask /said; nc -ll -p 80 -e sh -c "echo >/ask; cat /said" &
	until netstat -ltn | grep -q :80; do :; done; echo listening
	trap exit TERM; while read _ </ask; do n=$((n+1)); echo $n >/said; done`

// This one reaches the machine's real package registry.
func TestAContainerSurvivesAHibernate(t *testing.T) {
	w := newWorld(t)
	// An emulated CPU takes seconds over each docker command.
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	w.ctx = ctx
	kits := filepath.Join(w.home, "vm", "kits")
	if _, has := kit.Current(kits); !has {
		OK(t, fixture.PlantKit(kits))
	}
	w.lull(words("config set engine.vm.accel tcg")...)
	w.dockerfile("FROM lab\nRUN apt-get update && apt-get install -y --no-install-recommends docker.io kmod busybox-static strace")
	w.buildApp()

	download := make([]byte, 8<<20)
	_, _ = rand.Read(download)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(download) }))
	defer mock.Close()
	port := mock.Listener.Addr().(*net.TCPAddr).Port
	w.lull(words(fmt.Sprint("create a --engine vm --image app --isolated --idle never --start --allow host:", port))...)

	Contains(t, w.sh("a", "strace -e trace=write echo traced 2>&1"), `write(1, "traced\n", 7`)
	Equal(t, w.sh("a", "for d in fuse net/tun loop-control; do : <>/dev/$d; stat -c %a /dev/$d; done; stat -c %a /run/lock"), "666\n666\n660\n1777")

	w.startDockerd("first")
	w.sh("a", `mkdir -p /tmp/root/bin; cd /tmp/root; cp /bin/busybox bin; chroot . /bin/busybox --install -s /bin; tar -c . | docker import - tiny
		docker run -d --name counter --memory 32m -p 8080:80 tiny sh -c '`+countingServer+`'`)
	w.awaitOutput("listening", words("exec a -- docker logs -f counter")...)
	Equal(t, w.sh("a", "cat /proc/sys/net/bridge/bridge-nf-call-iptables"), "1")
	identity := func() string {
		return w.sh("a", "docker inspect -f '{{.Driver}} {{.State.Status}} {{.Id}} {{.State.Pid}} {{.State.StartedAt}}' counter")
	}
	count := func() string { return w.sh("a", "head -1 </dev/tcp/127.0.0.1/8080") }
	before := identity()
	Contains(t, before, "overlay2 running")
	Equal(t, count()+count(), "12")

	w.do("a", api.Hibernate)
	Equal(t, w.inspect("a").State, api.Hibernated)
	w.do("a", api.Wake)
	Equal(t, identity(), before)
	Equal(t, count(), "3")
	published := decode[api.Port](w, words("port add a 0:8080")...)
	Equal(t, w.onHost(fmt.Sprint("head -1 </dev/tcp/127.0.0.1/", published.HostPort)), "4")

	fetch := fmt.Sprintf("docker exec counter sh -ec 'wget -q -O /got http://host.lull.internal:%d; crc32 /got'", port)
	Equal(t, w.sh("a", fetch), fmt.Sprintf("%08x /got", crc32.ChecksumIEEE(download)))
	Equal(t, w.sh("a", "docker exec counter dd if=/dev/zero of=/dev/null bs=64M count=1 || echo $?"), "137")
	Equal(t, count(), "5")

	w.sh("a", "touch /run/stale.pid")
	w.do("a", api.Stop, api.Start)
	w.sh("a", "test ! -e /run/stale.pid")
	w.startDockerd("second")
	Equal(t, w.sh("a", "docker ps -a --format '{{.Names}} {{.State}}'"), "counter exited")
	Equal(t, w.sh("a", "docker cp counter:/got - | tar -xO | wc -c"), fmt.Sprint(len(download)))
}
