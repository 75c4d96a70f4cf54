package registries

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
)

var golang = tool{
	name: "go", programs: []string{"go"}, heeds: oneOf("GOPROXY", "GOSUMDB", "GOENV"), ask: askGo,
	files: func(i installation) []string { return []string{goEnvFile(i), i.inPrefix("go.env")} },
}

func goEnvFile(i installation) string { return cmp.Or(i.variable("GOENV"), inConfig("go/env")) }

type goSettings struct{ GOPROXY, GOSUMDB string }

func askGo(ctx context.Context, i installation) (a Answer, err error) {
	read := func(into *goSettings, env ...string) error {
		// With no folder for its settings, go keeps no telemetry.
		return i.runJSON(ctx, into, slices.Concat(env, []string{"GOTOOLCHAIN=local", "XDG_CONFIG_HOME=/dev/null"}), "env", "-json", "GOPROXY", "GOSUMDB")
	}
	var builtIn, set goSettings
	if err := cmp.Or(read(&builtIn, "GOENV=off"), read(&set, append(slices.Clip(i.env), "GOENV="+goEnvFile(i))...)); err != nil {
		return a, err
	}
	if usual, proxies := a.addGoProxies(builtIn.GOPROXY), a.addGoProxies(set.GOPROXY); proxies != usual {
		a.setEnv("GOPROXY", proxies)
	}
	if usual, database := a.addGoSumDB(builtIn.GOSUMDB), a.addGoSumDB(set.GOSUMDB); database != usual {
		a.setEnv("GOSUMDB", database)
	}
	return a, nil
}

// goProxy is one entry of GOPROXY, and the mark that says when the next is tried.
var goProxy = regexp.MustCompile(`([^,|\s]+)\s*([,|]?)`)

// addGoProxies returns the list as a guest can use it, or nothing if no proxy is left in it.
func (a *Answer) addGoProxies(list string) (usable string) {
	reachable := false
	for _, entry := range goProxy.FindAllStringSubmatch(list, -1) {
		if entry[1] == "direct" || entry[1] == "off" {
			usable += entry[1]
			break
		} else if s, ok := a.addURL(withScheme(entry[1])); ok {
			usable, reachable = usable+s.String()+entry[2], true
		}
	}
	if !reachable {
		return ""
	}
	return strings.TrimRight(usable, ",|")
}

// addGoSumDB does the same for NAME[+KEY] [URL]. A guest's checks are never turned off.
func (a *Answer) addGoSumDB(setting string) (usable string) {
	fields := strings.Fields(setting)
	if len(fields) == 0 || fields[0] == "off" {
		return ""
	}
	name, _, _ := strings.Cut(fields[0], "+")
	if len(fields) > 1 {
		if s, ok := a.addURL(withScheme(fields[1])); ok {
			return fields[0] + " " + s.String()
		}
	} else if _, ok := a.addURL(withScheme(name)); ok {
		return fields[0]
	}
	return ""
}

func withScheme(text string) string {
	if strings.Contains(text, "://") {
		return text
	}
	return "https://" + text
}
