package debian

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addSecuritySuite is a hook. On its own mirror, mmdebstrap adds that suite only to a release
// that the host's tables call stable.
const addSecuritySuite = `list="$1/etc/apt/sources.list"; grep -q -e '-security main' "$list" || sed -i -E 'p; s,/? ([a-z]+) main$,-security \1-security main,' "$list"`

// HasKeys reports whether the host has the keys that sign a release.
func HasKeys(suite string) bool {
	rings, _ := filepath.Glob("/usr/share/keyrings/debian-archive-keyring.*")
	return slices.ContainsFunc(rings, func(path string) bool {
		// A key's name has the release, as in "(13/trixie)".
		ring, _ := os.ReadFile(path)
		return bytes.Contains(ring, []byte("/"+suite+")"))
	})
}

// debianSources returns the host's own mirrors if the host is Debian, so that a company's mirror
// serves. Otherwise it leaves the mirror to mmdebstrap. The suite is the one asked for, if any.
// targets has a line of "URI SUITE COMPONENT" for each of apt's package lists.
func debianSources(osRelease, targets, asked string) (suite string, sources []string) {
	fields := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[key] = strings.Trim(value, `"'`)
	}
	codename := fields["VERSION_CODENAME"]
	if fields["ID"] != "debian" || codename == "" {
		return cmp.Or(asked, "stable"), nil
	}
	suite = cmp.Or(asked, codename)
	var mirror string
	for _, wanted := range []string{codename + "-updates", codename, codename + "-security"} {
		for line := range strings.Lines(targets) {
			t := strings.Fields(line)
			// Others' repositories borrow the release's name, but have no updates suite.
			if len(t) != 3 || t[1] != wanted || t[2] != "main" || wanted == codename && mirror != "" && t[0] != mirror {
				continue
			}
			mirror = t[0]
			sources = append(sources, fmt.Sprintf("deb %s %s main", t[0], suite+strings.TrimPrefix(wanted, codename)))
			break
		}
		if wanted == codename && !slices.ContainsFunc(sources, func(s string) bool { return strings.HasSuffix(s, " "+suite+" main") }) {
			return suite, nil
		}
	}
	return suite, sources
}

// networkOptions picks, from apt's configuration, what is needed to reach a mirror.
func networkOptions(dump string) string {
	var picked strings.Builder
	for line := range strings.Lines(dump) {
		for _, prefix := range []string{"acquire::http", "acquire::check-", "acquire::forceipv", "acquire::retries"} {
			if strings.HasPrefix(strings.ToLower(line), prefix) {
				picked.WriteString(line)
			}
		}
	}
	return picked.String()
}
