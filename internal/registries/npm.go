package registries

import (
	"cmp"
	"context"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

var (
	npmVariable = regexp.MustCompile(`(?i)^npm_config_(registry|@.+:registry|userconfig|globalconfig)$`)
	npmSetting  = regexp.MustCompile(`(?m)^((?:@[\w.~-]+:)?registry) = "([^"\n]*)"`)
)

var npm = tool{
	name: "npm", programs: []string{"npm"}, ask: askNpm,
	heeds: func(name string) bool {
		// For a script that it runs, npm exports its settings, and so a project's .npmrc.
		return npmVariable.MatchString(name) && os.Getenv("npm_lifecycle_event") == "" && os.Getenv("npm_execpath") == ""
	},
	files: func(i installation) []string {
		return []string{
			cmp.Or(i.variable("npm_config_userconfig"), inHome(".npmrc")), i.variable("npm_config_globalconfig"),
			i.inPrefix("etc/npmrc"), "/etc/npmrc",
		}
	},
}

func askNpm(ctx context.Context, i installation) (a Answer, err error) {
	var (
		set, builtIn map[string]string
		both         errgroup.Group
	)
	both.Go(func() (err error) {
		set, err = npmRegistries(ctx, i, i.env...)
		return err
	})
	both.Go(func() (err error) {
		builtIn, err = npmRegistries(ctx, i, "npm_config_userconfig=/dev/null/user", "npm_config_globalconfig=/dev/null/global")
		return err
	})
	if err := both.Wait(); err != nil {
		return a, err
	}
	a.addURL(builtIn["registry"], auditPaths...)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		s, ok := a.addURL(set[key], auditPaths...)
		// npm stars out a part of a path that looks like a token, and the rest leads nowhere.
		if ok && !s.sameAs(builtIn[key]) && !strings.Contains(s.url.Path, "***") {
			a.setEnv("npm_config_"+key, s.String())
		}
	}
	return a, nil
}

// npmRegistries reads the list as text, because as JSON it lacks any URL that has a password.
func npmRegistries(ctx context.Context, i installation, env ...string) (map[string]string, error) {
	// The last three keep npm from writing a log, and from asking a registry for a newer npm.
	list, err := i.run(ctx, env, "config", "list", "--long", "--json=false", "--cache=/dev/null", "--logs-max=0", "--update-notifier=false")
	urls := map[string]string{}
	for _, match := range npmSetting.FindAllStringSubmatch(list, -1) {
		urls[match[1]] = match[2]
	}
	return urls, err
}
