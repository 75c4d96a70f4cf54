package debian

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

const (
	bookworm = "ID=debian\r\nVERSION_CODENAME=\"bookworm\"\r\n"
	vendor   = "https://vendor.test/ bookworm main\n"
	mirror   = "http://mirror.test/ bookworm contrib\nhttp://mirror.test/ bookworm main\nhttp://mirror.test/ bookworm-updates main\nhttp://security.test/ bookworm-security main\n"
)

func TestDebianSources(t *testing.T) {
	for _, c := range [][4]string{
		{bookworm, vendor + mirror, "bookworm [deb http://mirror.test/ bookworm-updates main deb http://mirror.test/ bookworm main deb http://security.test/ bookworm-security main]"},
		{bookworm, "http://mirror.test/ stable main\n", "bookworm []"},
		{"ID=ubuntu\nVERSION_CODENAME=noble\n", "http://mirror.test/ noble main\n", "stable []"},
		{"", "", "stable []"},
		{"", "", "trixie []", "trixie"},
		{bookworm, vendor + mirror, "trixie [deb http://mirror.test/ trixie-updates main deb http://mirror.test/ trixie main deb http://security.test/ trixie-security main]", "trixie"},
	} {
		if suite, sources := debianSources(c[0], c[1], c[3]); fmt.Sprint(suite, " ", sources) != c[2] {
			t.Errorf("got %s %s, want %s", suite, sources, c[2])
		}
	}
}

func TestTheSecuritySuiteIsAddedOnce(t *testing.T) {
	tree := t.TempDir()
	const main = "deb [signed-by=\"/k\"] http://mirror.test/debian trixie main\n"
	OK(t, os.MkdirAll(tree+"/etc/apt", 0o700))
	OK(t, os.WriteFile(tree+"/etc/apt/sources.list", []byte(main), 0o600))
	for range 2 {
		OK(t, exec.Command("sh", "-c", addSecuritySuite, "hook", tree).Run())
		Equal(t, string(Must(os.ReadFile(tree+"/etc/apt/sources.list"))), main+strings.Replace(main, " trixie", "-security trixie-security", 1))
	}
}

func FuzzDebianSources(f *testing.F) {
	f.Add(bookworm, vendor+mirror)
	f.Fuzz(func(t *testing.T, release, targets string) {
		suite, sources := debianSources(release, targets, "")
		if len(sources) > 0 && !slices.ContainsFunc(sources, func(s string) bool { return strings.Fields(s)[2] == suite }) {
			t.Errorf("%q leaves out %s itself", sources, suite)
		}
	})
}

func TestOnlyNetworkOptionsAreBorrowed(t *testing.T) {
	const proxy = "Acquire::HTTP::Proxy \"http://proxy.test\";\n"
	if got := networkOptions("Acquire::AllowInsecureRepositories \"1\";\n" + proxy + "Acquire::Languages \"none\";\n"); got != proxy {
		t.Errorf("got %q", got)
	}
}
