package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lull/api"
	. "lull/internal/testkit"
)

// hush is in every value that these tests give. It is made at run time, so that no
// program's file or argument has it by chance.
var hush = fmt.Sprint("hush", time.Now().UnixNano())

// give runs a command that must succeed with input, and must not repeat it.
func (w *world) give(input string, args ...string) {
	w.Helper()
	if r := w.pipe(strings.NewReader(input), args...); r.code != 0 || strings.Contains(r.stdout+r.stderr, hush) {
		w.Fatalf("lull %q: exit code %d: %s%s", args, r.code, r.stderr, r.stdout)
	}
}

func (w *world) variable(name, variable string) string { return w.sh(name, "echo $"+variable) }

// assertNoValue searches every file of the store, and every process's arguments.
func (w *world) assertNoValue() {
	w.Helper()
	files := Must(filepath.Glob("/proc/[0-9]*/cmdline"))
	OK(w, filepath.WalkDir(w.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	}))
	for _, path := range files {
		if bytes.Contains(dataOf(path), []byte(hush)) {
			w.Fatal("the value is in", path)
		}
	}
}

// dataOf reads a file without its holes, which a virtual machine's have by the gigabyte.
func dataOf(path string) (data []byte) {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || info.Size() == 0 {
		// It may be in /proc.
		data, _ = io.ReadAll(f)
		return data
	}
	for start, err := f.Seek(0, unix.SEEK_DATA); err == nil; start, err = f.Seek(start, unix.SEEK_DATA) {
		end, _ := f.Seek(start, unix.SEEK_HOLE)
		extent := make([]byte, max(end-start, 1))
		_, _ = f.ReadAt(extent, start)
		data, start = append(data, extent...), start+int64(len(extent))
	}
	return data
}

// rawCall returns the API's answer as it was sent.
func (w *world) rawCall(method, path, body string) string {
	c := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(w.home, "host.sock"))
	}}}
	res := Must(c.Do(Must(http.NewRequest(method, "http://lull/v1"+path, strings.NewReader(body)))))
	defer func() { _ = res.Body.Close() }()
	return string(Must(io.ReadAll(res.Body)))
}

func TestASandboxHoldsOnlyPlaceholders(t *testing.T) {
	w := newWorld(t)
	w.give(hush+"\r\n", "secret", "set", "TOKEN", "--host", "api.example.com")
	w.give(hush, "secret", "set", "GH_TOKEN")
	w.lull(words("create one --start --secret TOKEN")...)
	w.lull(words("create two --start --secret TOKEN,GH_TOKEN --env GH_TOKEN=mine")...)
	placeholder := w.variable("one", "TOKEN")
	Contains(t, placeholder, "lull_")
	Equal(t, w.variable("two", "TOKEN") == placeholder, false)
	Equal(t, w.variable("two", "GH_TOKEN"), "mine")
	Contains(t, w.lull("secret", "ls"), "api.example.com", "one, two", "api.github.com")

	const askGit = `for h in github.com example.com; do printf 'protocol=https\nhost=%s\n' $h | GIT_TERMINAL_PROMPT=0 git credential fill 2>/dev/null || true; done | grep password || true`
	for _, doze := range []string{"start", "pause", "sleep", "hibernate"} {
		w.lull(doze, "one")
		state := w.inspect("one").State
		w.lull(words("secret grant one GH_TOKEN")...)
		Equal(t, w.inspect("one").State, state)
		Equal(t, w.sh("one", askGit), "password="+w.variable("one", "GH_TOKEN"))
		w.lull(doze, "one")
		w.lull(words("secret revoke one GH_TOKEN")...)
		Equal(t, w.sh("one", askGit)+w.variable("one", "GH_TOKEN"), "")
	}

	w.give(hush+"-rotated", "secret", "set", "TOKEN")
	w.assertNoValue()
	for _, path := range words("/secrets /accounts /sandboxes /sandboxes/one/history /config /host") {
		Equal(t, strings.Contains(w.rawCall("GET", path, ""), hush), false)
	}
	w.lull("host", "stop")
	w.assertNoValue()
	Equal(t, fmt.Sprint(w.inspect("two").Secrets), "[GH_TOKEN TOKEN]")
	Equal(t, fmt.Sprint(decode[[]api.Secret](w, "secret", "ls")[1].Hosts), "[api.example.com:443]")
	Equal(t, w.host().Running, false)
	Equal(t, w.variable("one", "TOKEN"), placeholder)

	w.lull(words("rm --force one")...)
	w.refused(1, words("secret grant one TOKEN"), "deleted")
	w.lull("create", "one")
	Equal(t, fmt.Sprint(decode[[]api.Secret](w, "secret", "ls")[1].Sandboxes), "[two]")
	w.lull(words("secret rm TOKEN")...)
	w.give(hush, "secret", "set", "TOKEN", "--host", "api.example.com")
	Equal(t, w.variable("two", "TOKEN"), "")
}

func TestARevocationDoesNotWaitForTheSandbox(t *testing.T) {
	w := newWorld(t)
	w.give(hush, "secret", "set", "GH_TOKEN")
	w.lull(words("create slow --start --secret GH_TOKEN")...)
	w.sh("slow", `trap '' TERM; sleep 100 >/dev/null 2>&1 &`)
	stop := w.command("stop", "slow")
	OK(t, stop.Start())
	w.lull(words("wait slow --state stopping")...)
	after := decode[api.Sandbox](w, words("secret revoke slow GH_TOKEN")...)
	Equal(t, fmt.Sprint(after.State, after.Secrets), "stopping[]")
	w.lull(words("rm --force slow")...)
	_ = stop.Wait()
}

func TestBadSecretsAreRefusedWithoutAnEcho(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct{ input, line, says string }{
		{"", "secret set TOKEN=" + hush, "never an argument"},
		{"", "secret set TOKEN " + hush, "never an argument"},
		{"", "secret set TOKEN -" + hush, "no option takes"},
		{"", "secret set TOKEN --git=" + hush, "no option takes"},
		{"", "secret set TOKEN --from-env " + hush, "not exported"},
		{"", "secret set GH_TOKEN", "is empty"},
		{hush + "\n" + hush, "secret set GH_TOKEN", "more than one line"},
		{strings.Repeat(hush, 1<<17), "secret set GH_TOKEN", "over 1 MiB"},
		{hush, "secret set TOKEN", "--host"},
		{hush, "secret set TOKEN --host *.com", "anyone's server"},
		{"", "create one --secret TOKEN=" + hush, "must be a variable's"},
		{"", "account add work " + hush, "never an argument"},
		{"", "account add work --login " + hush, "no such file"},
		{"", "account add work --sign-in", "--provider"},
		{hush, "account add work", "--provider"},
		{hush, "account add work --login -", "no login"},
	} {
		r := w.pipe(strings.NewReader(c.input), words(c.line)...)
		Contains(t, r.stderr, c.says, "\nnext: ")
		Equal(t, r.code, 2)
		Equal(t, strings.Contains(r.stdout+r.stderr, hush), false)
	}
	for _, body := range []string{`{"value": "%s"`, `%s`, `"%s"`, `{"value": ["%s"]}`, `{"value": "%s", "extra": 1}`, `{"value": "%s", "git": "%[1]s"}`} {
		answer := w.rawCall("PUT", "/secrets/GH_TOKEN", fmt.Sprintf(body, hush))
		Contains(t, answer, `"invalid"`)
		Equal(t, strings.Contains(answer, hush), false)
	}
	w.refused(1, words("create one --secret MISSING"), "no secret MISSING")
	w.refused(1, words("create one --account missing"), "no account missing")
	Equal(t, w.lull(words("ls --all --json")...)+w.lull(words("secret ls --json")...), "[][]")
	w.assertNoValue()
}

func TestThePromptHidesTheValue(t *testing.T) {
	w := newWorld(t)
	term := w.onTerminal("secret", "set", "GH_TOKEN")
	term.shows("(hidden)")
	term.press(hush + "\x03")
	Equal(t, term.exitCode(), 1)
	Equal(t, w.lull(words("secret ls --json")...), "[]")

	term = w.onTerminal("secret", "set", "GH_TOKEN")
	term.shows("(hidden)")
	term.press(hush + "\r")
	Equal(t, term.exitCode(), 0)
	Contains(t, term.text(), "GH_TOKEN is set")
	Equal(t, strings.Contains(term.text(), hush), false)
}

func TestAccountsReachOnlyTheSandboxesThatAreGivenThem(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "KEY=sk-ant-"+hush)
	w.give("", words("account add work --from-env KEY")...)
	// As PowerShell writes it.
	w.give("\xff\xfe"+strings.Join(strings.Split(hush+"\r\n", ""), "\x00")+"\x00", words("account add other --provider openai")...)
	w.lull(words("create before --start")...)
	Equal(t, w.lull("account", "default"), "none")
	w.lull(words("account default work")...)
	w.lull(words("new --isolated -d --name after")...)
	w.lull(words("create without --account none")...)
	Equal(t, w.inspect("before").Account+w.inspect("without").Account, "")
	Contains(t, w.variable("after", "ANTHROPIC_API_KEY"), "sk-ant-api03-lull_")

	Equal(t, decode[api.Sandbox](w, words("account use after other")...).Account, "other")
	Equal(t, w.variable("after", "ANTHROPIC_API_KEY"), "")
	Contains(t, w.variable("after", "OPENAI_API_KEY"), "sk-lull_")
	Contains(t, w.lull("account", "ls"), "api.openai.com", "after", "ok")
	w.lull(words("account use after none")...)
	Equal(t, w.variable("after", "OPENAI_API_KEY"), "")
	w.lull(words("account rm work")...)
	Equal(t, w.lull("account", "default"), "none")
	w.assertNoValue()

	w.lull("host", "stop")
	OK(t, os.Remove(filepath.Join(w.home, "vault.key")))
	listed := w.try("account", "ls")
	Contains(t, listed.stdout+listed.stderr, "failing", "vault.key is missing", "lull account add other")
}

func TestALoginIsLullsAlone(t *testing.T) {
	w := newWorld(t, "CLAUDE_CONFIG_DIR=", "CLAUDE_SECURESTORAGE_CONFIG_DIR=", "CODEX_HOME=")
	login := func(which string) string {
		return fmt.Sprintf(`{"claudeAiOauth": {"accessToken": "%s", "refreshToken": "%[1]s-%s", "expiresAt": 4000000000000}}`, hush, which)
	}
	w.onHost("mkdir .claude bin run")
	OK(t, os.WriteFile(w.dir+"/.claude/.credentials.json", []byte(login("own")), 0o600))
	w.refused(2, words("account add me --login .claude/.credentials.json"), "sign your own claude out", "--provider anthropic --sign-in")
	Contains(t, w.pipe(strings.NewReader(login("own")), words("account add me --login -")...).stderr, "--sign-in")
	w.give(login("spare"), words("account add spare --login -")...)

	standIn := "#!/bin/sh\necho '" + login("new") + `' >"$CLAUDE_CONFIG_DIR/.credentials.json"; test "$* $(stat -c %a .)" = "auth login 700" && test -z "$FAIL"`
	OK(t, os.WriteFile(w.dir+"/bin/claude", []byte(standIn), 0o755))
	w.env = append(w.env, "PATH="+w.dir+"/bin:"+os.Getenv("PATH"), "XDG_RUNTIME_DIR="+w.dir+"/run")
	w.give("", words("account add me --provider anthropic --sign-in")...)
	w.env = append(w.env, "FAIL=1")
	w.refused(1, words("account add again --provider anthropic --sign-in"), "made no login")
	Equal(t, w.onHost("ls -A run; cat .claude/.credentials.json"), login("own"))

	w.lull(words("create one --account me")...)
	Contains(t, w.variable("one", "CLAUDE_CODE_OAUTH_TOKEN"), "sk-ant-oat01-lull_")
	w.lull("host", "stop")
	w.assertNoValue()
}
