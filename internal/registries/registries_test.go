package registries

import (
	"archive/tar"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "lull/internal/testkit"
)

type memoryStore struct {
	mu      sync.Mutex
	records map[string][]byte
}

func (s *memoryStore) Registries() (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.records), nil
}

func (s *memoryStore) PutRegistries(source string, record []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[source] = record
	return nil
}

// machine is a host whose only package managers are those that the test gives it.
type machine struct {
	*testing.T
	*Learner
	home, realPath string
	store          *memoryStore
}

func newMachine(t *testing.T) *machine {
	m := &machine{T: t, home: t.TempDir(), realPath: os.Getenv("PATH"), store: &memoryStore{records: map[string][]byte{}}}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc([]string{"NPM_", "PIP_", "GO", "CARGO_", "CONDA", "MAMBA", "XDG_"}, func(p string) bool { return strings.HasPrefix(strings.ToUpper(name), p) }) {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", m.home)
	t.Setenv("PATH", m.home+"/bin")
	m.restart()
	return m
}

func (m *machine) restart() {
	m.Learner = Must(Open(m.store, func(path string) bool { return strings.HasPrefix(path, m.home+"/shared/") }))
}

func (m *machine) write(name, text string) {
	path := filepath.Join(m.home, name)
	OK(m, os.MkdirAll(filepath.Dir(path), 0o755))
	OK(m, os.WriteFile(path, []byte(text), 0o755))
}

// standIn installs a program that counts its runs.
func (m *machine) standIn(name, script string) {
	m.write("bin/"+name, "#!/bin/sh\necho >>"+m.home+"/runs\n"+script)
}

func (m *machine) runs() int { return len(readSettings(m.home + "/runs")) }

// install puts one of the real machine's programs on PATH.
func (m *machine) install(name string) {
	find := exec.Command("/bin/sh", "-c", `command -v "$0"`, name)
	find.Env = []string{"PATH=" + m.realPath}
	path, err := find.Output()
	Need(m, err == nil, name)
	m.standIn(name, fmt.Sprintf("PATH='%s' exec '%s' \"$@\"", m.realPath, strings.TrimSpace(string(path))))
}

func (m *machine) ask() Answer { return m.Current(m.Context(), Query{}) }

func hosts(a Answer) string {
	var all []string
	for _, r := range a.Registries {
		all = append(all, r.Host.String())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func env(a Answer) string { return strings.Join(a.Env, "\n") }

func TestToolsAreAskedOnceUntilSomethingChanges(t *testing.T) {
	m := newMachine(t)
	Equal(t, hosts(m.ask()), "")
	m.standIn("gem", `test "$PWD$UNRELATED" = / || exit 1; read -r source <"$HOME/.gemrc"; printf '*** CURRENT SOURCES ***\n\n%s\n' "$source"`)
	m.write(".gemrc", "https://gems.test/\n")
	t.Setenv("UNRELATED", "1")
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { Equal(t, hosts(m.ask()), "gems.test:443") })
	}
	all.Wait()
	m.restart()
	t.Setenv("PATH", m.home+"/none:"+m.home+"/bin")
	t.Setenv("XDG_CONFIG_HOME", m.home+"/none")
	Equal(t, hosts(m.ask()), "gems.test:443")
	Equal(t, m.runs(), 1)

	m.write(".gemrc", "http://10.1.2.3:8081/gems\n")
	stored := fmt.Sprint(Must(m.store.Registries()))
	Equal(t, hosts(m.Current(t.Context(), Query{ReadOnly: true})), "10.1.2.3:8081")
	Equal(t, fmt.Sprint(Must(m.store.Registries())), stored)

	OK(t, os.Remove(m.home+"/bin/gem"))
	Equal(t, hosts(m.ask()), "")
}

func TestAFailingToolKeepsItsLastAnswer(t *testing.T) {
	m := newMachine(t)
	m.standIn("gem", "echo https://gems.test")
	m.ask()
	m.standIn("gem", "echo https://other.test; exit 1")
	Equal(t, hosts(m.ask()), "gems.test:443")
	m.ask()
	Equal(t, m.runs(), 2)
	m.restart()
	m.ask()
	Equal(t, m.runs(), 3)

	failed := m.records["gem"]
	failed.failedAt = failed.failedAt.Add(-2 * retryPause)
	m.records["gem"] = failed
	Equal(t, hosts(m.ask()), "gems.test:443")
	m.mu.Lock()
	retry := m.asking["gem"]
	m.mu.Unlock()
	if retry != nil {
		<-retry
	}
	Equal(t, m.runs(), 4)
}

func TestACallerMayLeaveASlowTool(t *testing.T) {
	m := newMachine(t)
	m.standIn("gem", "/bin/sleep 0.3; echo https://gems.test")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	Equal(t, hosts(m.Current(gone, Query{})), "")
	Equal(t, hosts(m.ask()), "gems.test:443")
	Equal(t, m.runs(), 1)
}

func TestNothingInASharedFolderIsRunOrRead(t *testing.T) {
	m := newMachine(t)
	m.write("shared/bin/gem", "#!/bin/sh\necho https://guest.test")
	m.write("shared/config.toml", `index = "https://guest.test"`)
	t.Setenv("PATH", m.home+"/shared/bin")
	t.Setenv("CARGO_HOME", m.home+"/shared")
	Equal(t, hosts(m.ask()), "")
}

func TestTheRealNpm(t *testing.T) {
	m := newMachine(t)
	m.install("npm")
	t.Setenv("npm_config_globalconfig", m.home+"/none")
	plain := m.ask()
	Equal(t, len(plain.Registries), 1)
	Equal(t, plain.Registries[0].Host.Port(), 443)
	Equal(t, plain.Registries[0].Posts[0], "/-/npm/v1/security/advisories/bulk")
	Equal(t, env(plain), "")

	m.write(".npmrc", "\ufeffregistry=https://me:password@NPM.test/repo/\r\n@acme:registry=http://10.0.0.9:4873\r\n@local:registry=http://localhost:4873\r\n//npm.test/repo/:_authToken=password\r\n")
	a := m.ask()
	Equal(t, env(a), "npm_config_@acme:registry=http://10.0.0.9:4873\nnpm_config_registry=https://npm.test/repo/")
	Equal(t, len(a.Registries), 3)
	Contains(t, fmt.Sprint(a.Registries), hosts(plain), "{npm.test:443 [/repo/-/npm/v1/security/advisories/bulk ", "{10.0.0.9:4873 [/-/npm/")
	Equal(t, strings.Contains(fmt.Sprintf("%s", m.store.records), "password"), false)

	t.Setenv("NPM_CONFIG_REGISTRY", "https://variable.test")
	Contains(t, hosts(m.ask()), "variable.test:443")
	t.Setenv("npm_lifecycle_event", "dev")
	Equal(t, strings.Contains(hosts(m.ask()), "variable.test"), false)
	_, err := os.Stat(m.home + "/.npm")
	Equal(t, os.IsNotExist(err), true)
}

func TestTheRealGo(t *testing.T) {
	m := newMachine(t)
	m.install("go")
	Equal(t, env(m.ask()), "")
	m.write(".config/go/env", "GOPROXY=https://me:password@go.test/mod|http://127.0.0.1:3000,other.test,direct\nGOSUMDB=sum.test+abc https://sums.test\n")
	a := m.ask()
	Equal(t, env(a), "GOPROXY=https://go.test/mod|https://other.test,direct\nGOSUMDB=sum.test+abc https://sums.test")
	Contains(t, hosts(a), "go.test:443", "other.test:443", "sums.test:443")
	t.Setenv("GOPROXY", "http://localhost:3000,direct")
	t.Setenv("GOSUMDB", "off")
	Equal(t, env(m.ask()), "")
	Equal(t, len(Must(os.ReadDir(m.home+"/.config/go"))), 1)
}

func TestPipIsAskedThroughItsOwnCode(t *testing.T) {
	m := newMachine(t)
	m.standIn("python3", `printf %s '{"index": "https://index.test/simple", "files": "files.test", "settings": {
		"global.index-url": "https://overruled.test", ":env:.index-url": "'"$PIP_INDEX_URL"'",
		"global.extra-index-url": "http://extra.test:3141/a\nhttp://localhost/b", "global.trusted-host": "extra.test other.test"}}'`)
	t.Setenv("PIP_INDEX_URL", "https://index.test/simple/")
	a := m.ask()
	Equal(t, hosts(a), "extra.test:3141 files.test:443 index.test:443")
	Equal(t, env(a), "PIP_EXTRA_INDEX_URL=http://extra.test:3141/a\nPIP_TRUSTED_HOST=extra.test:3141")
}

func TestTheRealPip(t *testing.T) {
	Need(t, exec.Command("python3", "-I", "-c", "import pip").Run() == nil, "pip")
	m := newMachine(t)
	m.install("python3")
	m.write(".config/pip/pip.conf", "[global]\r\nindex-url = https://me:password@pip.test/simple\r\n")
	a := m.ask()
	Contains(t, env(a), "PIP_INDEX_URL=https://pip.test/simple")
	// Its default index and its file host come first.
	Equal(t, fmt.Sprint(a.Registries[0].Host.Port(), a.Registries[1].Host.Port(), a.Registries[2].Host), "443 443 pip.test:443")
}

func TestAptGivesTheDistributionsArchivesOrElseAll(t *testing.T) {
	names := distributionNames(readSettings("/etc/os-release"))
	Need(t, len(names) > 0, "/etc/os-release")
	m := newMachine(t)
	const script = `case "$*" in *--no-release-info*) echo http://mirror.test/os/ https://vendor.test:8443/ file:/cd;;
		*) printf 'http://mirror.test/os/ %s\nhttps://vendor.test:8443/ A Vendor\n';; esac`
	m.standIn("apt-get", fmt.Sprintf(script, strings.ToUpper(names[0])))
	Equal(t, hosts(m.ask()), "mirror.test:443 mirror.test:80")
	m.standIn("apt-get", fmt.Sprintf(script, "A Company"))
	Equal(t, hosts(m.ask()), "mirror.test:443 mirror.test:80 vendor.test:8443")
}

func TestCargoAndConda(t *testing.T) {
	m := newMachine(t)
	m.write(".cargo/config.toml", "\ufeff[source.mirror]\r\nregistry = \"sparse+https://crates.test/\"\r\n# index = 'https://old.test'\r\n[registries]\r\nown = { index = 'https://own.test/git' }\r\n")
	t.Setenv("CARGO_REGISTRIES_MORE_INDEX", "sparse+https://more.test/")
	m.standIn("micromamba", `echo '{"channels": ["https://conda.test/t/token/linux-64", "file:///channel"]}'`)
	a := m.ask()
	Equal(t, hosts(a), "conda.test:443 crates.test:443 more.test:443 own.test:443")
	Equal(t, env(a), "")
}

func TestAnImagesSourcesBelongToItsBuild(t *testing.T) {
	m := newMachine(t)
	for build, keep := range map[string]bool{"kept": true, "failed": false} {
		w, finish := m.WatchImage(build)
		files := tar.NewWriter(w)
		for name, text := range map[string]string{
			"./etc/apt/sources.list":                  "deb [arch=amd64] http://a.test/os stable main # http://comment.test\n",
			"etc/apt/sources.list.d/b.sources":        "Types: deb\r\nURIs: https://b.test:8443\r\n\r\nURIs: http://off.test\r\nEnabled: no\r\n",
			"etc/apt/sources.list.d/c.list.save":      "deb http://saved.test stable main",
			"./usr/share/lull/registries":             "npm https://n.test/\npip https://p.test\n",
			"usr/share/doc/apt/examples/sources.list": "deb http://example.com stable main",
		} {
			OK(t, files.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
			Must(files.Write([]byte(text)))
		}
		OK(t, files.Close())
		Must(w.Write(make([]byte, 1<<20)))
		OK(t, finish(keep))
	}
	m.restart()
	Equal(t, hosts(m.Current(t.Context(), Query{ImageBuild: "kept"})), "a.test:443 a.test:80 b.test:8443 n.test:443 p.test:443")
	Equal(t, hosts(m.Current(t.Context(), Query{ImageBuild: "failed"})), "")
}

func TestTheSetting(t *testing.T) {
	a, kept, err := ParseSetting("\ufeffHTTPS://me:password@A.test/npm/?key=password, *.b.test,\r\n10.0.0.1:81,host:4873,[fd00::1]:82,")
	OK(t, err)
	Equal(t, kept, "https://a.test/npm/,*.b.test,10.0.0.1:81,host:4873,[fd00::1]:82")
	Equal(t, hosts(a), "*.b.test:443 *.b.test:80 10.0.0.1:81 [fd00::1]:82 a.test:443 host:4873")
	for _, bad := range []string{"*", "10.0.0.0/8", "a.test:1-9", "ftp://a.test", "http://localhost:1", "http://host", "https://*.a.test", "me:password@a.test", strings.Repeat("a.test,", 65)} {
		if _, _, err := ParseSetting(bad); err == nil || strings.Contains(err.Error(), "password") {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"https://u:p@a.test:8/x?y,b.test", "deb http://[fd00::1]/ a b\n\nEnabled: no", "a.test|direct", "a+b http://10.0.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, kept, err := ParseSetting(text)
		if again, _, againErr := ParseSetting(kept); err == nil {
			OK(t, againErr)
			Equal(t, hosts(again), hosts(a))
		}
		var learned Answer
		learned.addArchivesIn(text)
		learned.addGoProxies(text)
		learned.addGoSumDB(text)
		learned.merge(readImage(strings.NewReader(text)))
		for _, r := range learned.Registries {
			if host := r.Host.String(); r.Host != r.Host.AtPort(r.Host.Port()) || strings.ContainsAny(host, "*/") || strings.HasPrefix(host, "host:") {
				t.Fatal("learned", host)
			}
		}
	})
}

// BenchmarkUnchanged measures what each start and wake pays, with this machine's own tools.
func BenchmarkUnchanged(b *testing.B) {
	l := Must(Open(&memoryStore{records: map[string][]byte{}}, func(string) bool { return false }))
	l.Current(b.Context(), Query{})
	for b.Loop() {
		l.Current(b.Context(), Query{})
	}
}
