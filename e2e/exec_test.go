package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{7}), size) }

func digest(r io.Reader) string {
	sum := sha256.New()
	return fmt.Sprintf("%d %x", Must(io.Copy(sum, r)), sum.Sum(nil))
}

func running(t *testing.T) *world {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	return w
}

func TestOutputIsExact(t *testing.T) {
	w := running(t)
	Equal(t, w.try("exec", "a", "sh", "-c", `printf '\n\nno newline\r\n\0\377\r'; printf 'err\n\n' >&2`), result{"\n\nno newline\r\n\x00\xff\r", "err\n\n", 0})
	got := w.try("exec", "a", "python3", "-c", "import os, sys; sys.stdout.buffer.write(b'0123456789' * 10_000_000); sys.stdout.flush(); os._exit(0)")
	Equal(t, digest(strings.NewReader(got.stdout)), digest(strings.NewReader(strings.Repeat("0123456789", 10_000_000))))
}

func TestInputOfAnySize(t *testing.T) {
	w := running(t)
	for _, size := range []int64{0, 65_536, 65_537, 100_000_000} {
		got := w.pipe(noise(size), "exec", "-i", "a", "cat")
		Equal(t, digest(strings.NewReader(got.stdout))+got.stderr, digest(noise(size)))
	}
	Equal(t, w.pipe(noise(50_000_000), "exec", "-i", "a", "sh", "-c", "head -c 3 | wc -c"), result{stdout: "3\n"})

	neverClosed, keptOpen := func() (*os.File, *os.File) { r, w, _ := os.Pipe(); return r, w }()
	defer func() { _, _ = neverClosed.Close(), keptOpen.Close() }()
	Must(keptOpen.WriteString("line\n"))
	Equal(t, w.pipe(neverClosed, "exec", "a", "cat"), result{})
	Equal(t, w.pipe(neverClosed, "exec", "-i", "a", "head", "-1"), result{stdout: "line\n"})
}

func TestEveryEndHasItsCode(t *testing.T) {
	w := running(t)
	for code, argv := range map[int][]string{
		7:   {"sh", "-c", "exit 7"},
		137: {"sh", "-c", "kill -9 $$"},
		143: {"sh", "-c", "kill $$"},
		126: {"/etc/passwd"},
		127: {"no-such-program"},
		124: {"--timeout", "300ms", "sh", "-c", "setsid sleep 601 & (sleep 602 &); trap '' TERM; sleep 603"},
	} {
		Equal(t, w.try(append([]string{"exec", "a"}, argv...)...).code, code)
	}
	w.eventually("the timeout's children are gone", func() bool { return w.try("exec", "a", "pgrep", "sleep").code == 1 })
	for _, line := range []string{"exec none true", "exec a --user nobody-here true", "exec a --workdir /none true", "exec a", "exec a --bad true", "exec a --timeout soon true"} {
		w.refused(125, words(line))
	}
	w.refused(125, []string{"exec", "a", "echo", "\xff"}, "not UTF-8")
	w.lull("hibernate", "a")
	w.refused(125, words("exec a --no-wake true"), "it is hibernated", "lull wake a")
	w.is("a", api.Hibernated, "user_hibernate")
}

func TestUserFolderAndEnvironment(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--env", "A=create", "--env", "B=x=y")
	w.sh("a", "useradd -m -u 1000 -G sudo me")
	const script = `echo $(id -u) $(id -Gn) $HOME $PWD $A $B ${LULL_HOME-unset} >/dev/stdout`
	Equal(t, w.sh("a", script), "0 root /root /workspace create x=y unset")
	Equal(t, w.lull("exec", "-u", "me", "a", "--workdir", "/tmp", "-e", "A=exec", "sh", "-c", script), "1000 me sudo /home/me /tmp exec x=y unset")
	Equal(t, w.lull("exec", "a", "--user", "4321:adm", "sh", "-c", "echo $(id -u) $(id -gn)"), "4321 adm")
	long := strings.Repeat("x", 100_000)
	Equal(t, w.lull("exec", "a", "echo", "--json", long, long), "--json "+long+" "+long)
}

func TestBackgroundProgramsOutliveTheirCommand(t *testing.T) {
	w := running(t)
	Equal(t, w.sh("a", `(sleep 0.2; seq 300000; touch /done) & echo started`), "started")
	w.sh("a", "until [ -e /done ]; do sleep 0.05; done")
}

func TestDeadReaderHoldsUpNobody(t *testing.T) {
	w := running(t)
	resident := func() (kib int) {
		_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprint("/proc/", w.host().PID, "/status")))), "RssAnon:")
		Must(fmt.Sscan(rest, &kib))
		return kib + int(w.inspect("a").MemoryBytes>>10)
	}
	before := resident()
	stalled := Must(w.api.Start(w.ctx, "a", api.StreamRequest{ExecRequest: api.ExecRequest{Argv: words("cat /dev/zero")}}))
	var want bytes.Buffer
	for i := 1; want.Len() < 10_000_000; i++ {
		fmt.Fprintln(&want, i)
	}
	got := w.try("exec", "a", "seq", fmt.Sprint(bytes.Count(want.Bytes(), []byte("\n"))))
	Equal(t, digest(strings.NewReader(got.stdout)), digest(&want))
	time.Sleep(time.Second)
	if grown := resident() - before; grown > (40+subject.warmingMiB)<<10 {
		t.Fatalf("the host and the sandbox grew by %d KiB", grown)
	}
	w.do("a", api.Hibernate, api.Wake)
	OK(t, stalled.Signal(int(syscall.SIGKILL)))
	Equal(t, Must(stalled.Wait(w.ctx, io.Discard, io.Discard)), api.Exit{ExitCode: 137, Signal: 9})
}

func TestCommandInFlightOutlivesDozing(t *testing.T) {
	w := running(t)
	const size = 30_000_000
	cat := Must(w.api.Start(w.ctx, "a", api.StreamRequest{ExecRequest: api.ExecRequest{Argv: words("cat")}, Stdin: true}))
	output, outputEnd := io.Pipe()
	go func() {
		_, err := cat.Wait(w.ctx, outputEnd, os.Stderr)
		outputEnd.CloseWithError(err)
	}()
	got := make(chan string)
	go func() { got <- digest(output) }()
	input := noise(size)
	for i := range 15 {
		written := make(chan struct{})
		go func() {
			defer close(written)
			_, _ = io.CopyN(cat, input, size/15)
		}()
		w.do("a", []api.Verb{api.Pause, api.Sleep, api.Hibernate}[i%3], api.Start)
		<-written
	}
	OK(t, cat.CloseInput())
	Equal(t, <-got, digest(noise(size)))
}

func TestTimeoutRunsOutWhileDozing(t *testing.T) {
	w := running(t)
	sleep := Must(w.api.Start(w.ctx, "a", api.StreamRequest{ExecRequest: api.ExecRequest{Argv: words("nohup sleep 600"), TimeoutMS: 1000}}))
	w.sh("a", "until pgrep sleep; do :; done")
	w.lull("hibernate", "a")
	Equal(t, Must(sleep.Wait(w.ctx, io.Discard, io.Discard)), api.Exit{ExitCode: 124, TimedOut: true})
	w.eventually("it is killed after the wake", func() bool { return w.try("exec", "a", "pgrep", "sleep").code == 1 })
}

func TestSignalsReachTheCommand(t *testing.T) {
	w := running(t)
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
		// Input that the command never reads must not hold a signal back.
		cmd := w.command("exec", "-i", "a", "sh", "-c", "sleep 0.3; echo ready; exec sleep 600")
		cmd.Stdin = Must(os.Open("/dev/zero"))
		output := Must(cmd.StdoutPipe())
		OK(t, cmd.Start())
		Must(bufio.NewReader(output).ReadString('\n'))
		OK(t, cmd.Process.Signal(signal))
		_ = cmd.Wait()
		Equal(t, cmd.ProcessState.ExitCode(), code)
		w.eventually("the command is gone", func() bool { return w.try("exec", "a", "pgrep", "sleep").code == 1 })
	}

	sleep := Must(w.api.Start(w.ctx, "a", api.StreamRequest{ExecRequest: api.ExecRequest{Argv: words("sleep 600")}}))
	w.sh("a", "until pgrep sleep; do :; done")
	w.do("a", api.Stop)
	Equal(t, Must(sleep.Wait(w.ctx, io.Discard, io.Discard)).ExitCode, 143)
}

func TestBufferedCommand(t *testing.T) {
	w := running(t)
	raw := base64.StdEncoding.EncodeToString([]byte("\x00\xff\r"))
	Equal(t, Must(w.api.Exec(w.ctx, "a", api.RunRequest{ExecRequest: api.ExecRequest{Argv: words("cat")}, Stdin: raw, Encoding: api.Base64})).Stdout, raw)
	long := Must(w.api.Run(w.ctx, "a", "sh", "-c", "yes | head -c 9000000; echo short >&2; exit 4"))
	Equal(t, fmt.Sprint(len(long.Stdout), long.StdoutTruncated, long.StderrTruncated, long.ExitCode, long.Stderr), fmt.Sprint(api.MaxRunOutput, true, false, 4, "short\n"))
	Equal(t, w.try("exec", "--json", "a", "sh", "-c", "printf out; exit 3"), result{"{\n  \"exit_code\": 3,\n  \"stdout\": \"out\",\n  \"stderr\": \"\"\n}\n", "", 3})
}
