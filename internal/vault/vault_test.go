package vault

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/store"
	. "lull/internal/testkit"
)

// fillable is a store whose disk can be made full.
type fillable struct {
	*store.Store
	full atomic.Bool
}

func (s *fillable) PutSecret(secret store.Secret) error {
	if s.full.Load() {
		return syscall.ENOSPC
	}
	return s.Store.PutSecret(secret)
}

// bench is a vault with the sandboxes a, b and c, and a clock that moves only when told.
type bench struct {
	*testing.T
	*Vault
	db             *fillable
	keyPath        string
	elapsed, holds atomic.Int64
}

var epoch = time.Unix(1_900_000_000, 0)

func newBench(t *testing.T) *bench {
	dir := t.TempDir()
	b := &bench{T: t, db: &fillable{Store: Must(store.Open(filepath.Join(dir, "db")))}, keyPath: filepath.Join(dir, "key")}
	for _, id := range []string{"a", "b", "c"} {
		OK(t, b.db.Add(store.Sandbox{ID: id, Name: id}, api.Transition{}))
	}
	b.reopen()
	t.Cleanup(func() {
		b.Close()
		OK(t, b.db.Close())
	})
	return b
}

// reopen is a new host after a crash.
func (b *bench) reopen() {
	b.Vault = Must(Open(b.db, b.keyPath, func() func() {
		b.holds.Add(1)
		return func() { b.holds.Add(-1) }
	}))
	b.now = func() time.Time { return epoch.Add(time.Duration(b.elapsed.Load())) }
}

func (b *bench) pass(d time.Duration) { b.elapsed.Add(int64(d)) }

func (b *bench) set(name, value string, hosts ...string) {
	Must(b.SetSecret(name, api.SecretRequest{Value: value, Hosts: hosts}))
}

// ask returns a credential's value, or its error.
func (b *bench) ask(c policy.Credential) string {
	value, err := c.Value(b.Context())
	if err != nil {
		return err.Error()
	}
	return value
}

func (b *bench) value(sandbox string) string { return b.ask(b.Credentials(sandbox)[0]) }

func TestRotationIsLiveAndAnOldCredentialGivesNothingAway(t *testing.T) {
	b := newBench(t)
	b.set("TOKEN", "\ufeff first-value\r\n", "API.example.com", "api.example.com:443", "*.b.test:8443", "host")
	for _, sandbox := range []string{"a", "b", "a"} {
		OK(t, b.Grant(sandbox, api.Access{Secrets: []string{"TOKEN", "TOKEN"}}))
	}
	held := b.Credentials("a")[0]
	Equal(t, fmt.Sprint(len(b.Credentials("a")), held.Hosts), "1 [api.example.com:443 *.b.test:8443 host:443]")
	Equal(t, held.Placeholder == b.Credentials("b")[0].Placeholder, false)
	Equal(t, b.ask(held), "first-value")
	b.set("TOKEN", "second-value")
	Equal(t, b.ask(held), "second-value")
	b.set("TOKEN", "third-value", "other.test")
	Contains(t, b.ask(held), "have just changed")

	b.reopen()
	Equal(t, b.Credentials("a")[0].Placeholder, held.Placeholder)
	held = b.Credentials("a")[0]
	Equal(t, b.ask(held), "third-value")
	OK(t, b.Revoke("a", []string{"TOKEN"}))
	OK(t, b.Grant("a", api.Access{Secrets: []string{"TOKEN"}}))
	Contains(t, b.ask(held), "no longer has")

	OK(t, b.Forget("a"))
	b.reopen()
	Equal(t, fmt.Sprint(Must(b.RemoveSecret("TOKEN")).Sandboxes), "[b]")
	b.set("TOKEN", "fourth-value", "other.test")
	Equal(t, len(b.Env("b")), 0)
	b.reopen()
	Equal(t, len(b.Env("b")), 0)
}

func TestALostKeyLosesOnlyTheValues(t *testing.T) {
	b := newBench(t)
	b.set("TOKEN", "the-value", "a.test")
	OK(t, b.Grant("a", api.Access{Secrets: []string{"TOKEN"}}))
	Equal(t, Must(os.Stat(b.keyPath)).Mode(), 0o600)
	key, env := Must(os.ReadFile(b.keyPath)), b.Env("a")[0]
	for _, c := range [][2]string{{"short", "is damaged"}, {strings.Repeat("x", keyBytes), "is not the key"}, {"", "is missing"}} {
		if OK(t, os.WriteFile(b.keyPath, []byte(c[0]), 0o600)); c[0] == "" {
			OK(t, os.Remove(b.keyPath))
		}
		b.reopen()
		Contains(t, b.Secrets()[0].Problem.Message, c[1])
		Contains(t, b.value("a"), "lull secret ls")
		Equal(t, b.Env("a")[0], env)
	}
	OK(t, os.WriteFile(b.keyPath, key, 0o600))
	b.reopen()
	Equal(t, b.value("a"), "the-value")

	OK(t, os.Remove(b.keyPath))
	b.set("TOKEN", "another-value")
	b.reopen()
	Equal(t, b.value("a"), "another-value")
}

func TestAValueIsBoundToItsName(t *testing.T) {
	b := newBench(t)
	b.set("TOKEN", "the-value", "a.test")
	row := Must(b.db.Secrets())[0]
	row.Name = "OTHER"
	OK(t, b.db.PutSecret(row))
	b.reopen()
	Contains(t, b.Secrets()[0].Problem.Message, "OTHER cannot be read")
}

func TestBadInputIsRefusedUnquotedAndChangesNothing(t *testing.T) {
	b := newBench(t)
	refused := func(_ any, err error) {
		t.Helper()
		if !api.IsCode(err, api.CodeInvalid) || api.AsError(err).Hint == "" || strings.Contains(fmt.Sprint(*api.AsError(err)), "hush") {
			t.Errorf("got %v", err)
		}
	}
	for _, value := range []string{"", "hush", "hush-hush\nhush", "hush\x00hush", "hush-hüsh", `"hush-hush"`, "export TOKEN=hush", strings.Repeat("hush", 4097)} {
		refused(b.SetSecret("TOKEN", api.SecretRequest{Value: value, Hosts: []string{"a.test"}}))
	}
	for _, host := range []string{"", "*", ":443", "*.com", "*.com.", "10.0.0.1", "[::1]:443", "10.0.0.0/8", "localhost", "a.test:1-9", "https://me:hush@a.test"} {
		refused(b.SetSecret("TOKEN", api.SecretRequest{Value: "hush-hush", Hosts: []string{host}}))
	}
	for _, name := range []string{"", "A=hush", "sk-hush", "PATH", "GIT_CONFIG_COUNT"} {
		refused(b.SetSecret(name, api.SecretRequest{Value: "hush-hush", Hosts: []string{"a.test"}}))
	}
	const login = `{"access_token": "hush-hush", "refresh_token": "hush-hush"}`
	for _, req := range []api.AccountRequest{
		{Key: "hush-hush"}, {Key: "sk-ant-hush", Provider: "openai"}, {Key: "hush-hush", Provider: "hush"}, {Key: login, Provider: "openai"},
		{Key: "sk-ant-hush", Env: []string{"A=hush"}}, {Key: "sk-ant-hush", Login: login}, {Login: login},
		{Login: `{"access_token": "hush-hush"}`, Provider: "openai"},
		{Login: login, Provider: "openai", TokenURL: "http://a.test/token"}, {Login: login, Provider: "openai", TokenURL: "https://me:hush@a.test"},
	} {
		refused(b.AddAccount("work", req))
	}
	refused(b.AddAccount("none", api.AccountRequest{Key: "sk-ant-hush"}))
	Equal(t, len(Must(b.db.Secrets())), 0)
}

func TestOnlyAChosenAccountIsTheDefault(t *testing.T) {
	b := newBench(t)
	Must(b.AddAccount("one", api.AccountRequest{Key: "sk-ant-first"}))
	Must(b.AddAccount("two", api.AccountRequest{Key: "second-key", Provider: "OpenAI"}))
	Equal(t, Must(b.ForNewSandbox(api.Access{})).Account, "")
	OK(t, b.SetDefaultAccount("one"))
	OK(t, b.SetDefaultAccount("two"))
	Must(b.AddAccount("two", api.AccountRequest{Key: "rotated-key"}))
	b.reopen()
	OK(t, b.Grant("a", Must(b.ForNewSandbox(api.Access{}))))
	Equal(t, fmt.Sprint(b.value("a"), b.AccountHosts("a")), "rotated-key[api.openai.com:443]")
	OK(t, b.Grant("a", api.Access{Account: "one"}))
	Equal(t, len(b.Env("a")), 1)
	Contains(t, b.Env("a")[0], "ANTHROPIC_API_KEY=sk-ant-api03-lull_")
	Must(b.RemoveAccount("two"))
	Must(b.AddAccount("two", api.AccountRequest{Key: "sk-proj-third"}))
	Equal(t, b.DefaultAccount(), api.NoAccount)
}

func FuzzValuesAndHosts(f *testing.F) {
	for _, seed := range []string{"\ufeffa-value\r\n", "*.a.test:8443", "https://a.test/", "*.com"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := cleanValue("it", text); err == nil {
			Equal(t, Must(cleanValue("it", value)), value)
			Equal(t, len(value) >= minValueBytes && !strings.ContainsAny(value, "\r\n\x00"), true)
		}
		if rules, err := parseHosts([]string{text}); err == nil {
			// They are stored as text, and reach git's settings.
			Equal(t, Must(parseHosts(policy.Texts(rules)))[0], rules[0])
			Equal(t, strings.Trim(rules[0].Name(), "abcdefghijklmnopqrstuvwxyz0123456789-_.*"), "")
			Equal(t, rules[0].Matches("anyone.com", rules[0].Port()), rules[0].Name() == "anyone.com")
		}
	})
}
