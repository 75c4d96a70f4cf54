package image

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	bookworm = "ID=debian\r\nVERSION_CODENAME=\"bookworm\"\r\n"
	vendor   = "https://vendor.test/ bookworm main\n"
	mirror   = "http://mirror.test/ bookworm contrib\nhttp://mirror.test/ bookworm main\nhttp://mirror.test/ bookworm-updates main\nhttp://security.test/ bookworm-security main\n"
)

func TestDebianSources(t *testing.T) {
	for _, c := range [][3]string{
		{bookworm, vendor + mirror, "bookworm [deb http://mirror.test/ bookworm-updates main deb http://mirror.test/ bookworm main deb http://security.test/ bookworm-security main]"},
		{bookworm, "http://mirror.test/ stable main\n", "bookworm []"},
		{"ID=ubuntu\nVERSION_CODENAME=noble\n", "http://mirror.test/ noble main\n", "stable []"},
		{"", "", "stable []"},
	} {
		if suite, sources := debianSources(c[0], c[1]); fmt.Sprint(suite, " ", sources) != c[2] {
			t.Errorf("got %s %s, want %s", suite, sources, c[2])
		}
	}
}

func FuzzDebianSources(f *testing.F) {
	f.Add(bookworm, vendor+mirror)
	f.Fuzz(func(t *testing.T, release, targets string) {
		suite, sources := debianSources(release, targets)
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
