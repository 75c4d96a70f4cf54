package registries

import (
	"context"
	"path"
	"slices"
	"strings"
)

const (
	aptSourcesFile   = "/etc/apt/sources.list"
	aptSourcesFolder = "/etc/apt/sources.list.d/"
	// aptMirrorLists holds the lists that mirror+file sources name.
	aptMirrorLists = "/etc/apt/mirrors/"
)

var apt = tool{
	name: "apt", programs: []string{"apt-get"}, heeds: oneOf(), ask: askApt,
	files: func(installation) []string { return []string{aptSourcesFile, aptSourcesFolder, aptMirrorLists} },
}

// askApt takes the distribution's own archives, which a mirror's Origin shows too. If none
// is seen to be that, as before the first update, it takes them all.
func askApt(ctx context.Context, i installation) (a Answer, err error) {
	targets, err := i.run(ctx, nil, "indextargets", "--format", "$(REPO_URI) $(ORIGIN)", "Created-By: Packages")
	if err != nil {
		return a, err
	}
	names := distributionNames(readSettings("/etc/os-release"))
	var archives []string
	for line := range strings.Lines(targets) {
		uri, origin, _ := strings.Cut(line, " ")
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(strings.ToLower(origin), name) }) {
			archives = append(archives, uri)
		}
	}
	if len(archives) == 0 {
		targets, err = i.run(ctx, nil, "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Created-By: Packages")
		archives = strings.Fields(targets)
	}
	for _, uri := range archives {
		if list, isList := strings.CutPrefix(uri, "mirror+file:"); !isList {
			a.addArchive(uri)
		} else if list = path.Clean(list); strings.HasPrefix(list, aptMirrorLists) {
			a.addArchivesIn(readSettings(list))
		}
	}
	return a, err
}

// distributionNames returns the system's own name, and those of what it derives from.
func distributionNames(osRelease string) (names []string) {
	for line := range strings.Lines(osRelease) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key == "ID" || key == "ID_LIKE" {
			names = append(names, strings.Fields(strings.Trim(value, `"'`))...)
		}
	}
	return names
}

// addArchive opens both of the default ports, since apt's packages are signed either way.
func (a *Answer) addArchive(uri string) {
	if s, ok := a.addURL(uri); ok && (s.host.Port() == 80 || s.host.Port() == 443) {
		a.add(s.host.AtPort(80))
		a.add(s.host.AtPort(443))
	}
}

// addArchivesIn reads sources in either of apt's styles, or a list of mirrors. In all three,
// the only words outside comments that are URLs are archives.
func (a *Answer) addArchivesIn(text string) {
	var stanza []string
	enabled := true
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff") + "\n\n") {
		if strings.TrimSpace(line) == "" {
			for _, word := range stanza {
				if enabled {
					a.addArchive(word)
				}
			}
			stanza, enabled = nil, true
		}
		line, _, _ = strings.Cut(strings.ToLower(line), "#")
		if value, isSwitch := strings.CutPrefix(line, "enabled:"); isSwitch {
			enabled = !slices.Contains([]string{"no", "false", "off", "0"}, strings.TrimSpace(value))
		}
		stanza = append(stanza, strings.Fields(strings.TrimPrefix(line, "uris:"))...)
	}
}
