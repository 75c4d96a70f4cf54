package registries

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The package managers whose hosts are opened, and which a guest is not pointed at.

var (
	cargoVariable = regexp.MustCompile(`^CARGO_REGISTRIES_\w+_INDEX$`)
	cargoIndex    = regexp.MustCompile(`(?m)^[^#\n]*?\b(?:registry|index)\s*=\s*["']([^"'\n]+)["']`)
)

// cargo cannot be asked, so only the mirrors in its settings are learned.
var cargo = tool{
	name: "cargo", heeds: cargoVariable.MatchString,
	files: func(installation) []string {
		folder := cmp.Or(os.Getenv("CARGO_HOME"), inHome(".cargo"))
		return []string{filepath.Join(folder, "config.toml"), filepath.Join(folder, "config")}
	},
	ask: func(_ context.Context, i installation) (a Answer, _ error) {
		for _, file := range i.files {
			for _, match := range cargoIndex.FindAllStringSubmatch(readSettings(file), -1) {
				a.addURL(strings.TrimPrefix(match[1], "sparse+"))
			}
		}
		for _, entry := range i.env {
			_, index, _ := strings.Cut(entry, "=")
			a.addURL(strings.TrimPrefix(index, "sparse+"))
		}
		return a, nil
	},
}

var gem = tool{
	name: "gem", programs: []string{"gem"}, heeds: oneOf(),
	files: func(installation) []string { return []string{"/etc/gemrc", inHome(".gemrc"), inConfig("gem/gemrc")} },
	ask: func(ctx context.Context, i installation) (a Answer, _ error) {
		sources, err := i.run(ctx, withConfigHome(nil), "sources", "--list")
		for _, word := range strings.Fields(sources) {
			a.addURL(word)
		}
		return a, err
	},
}

var conda = tool{
	name: "conda", programs: []string{"conda", "mamba", "micromamba"}, heeds: oneOf("CONDARC", "MAMBARC", "CONDA_CHANNELS", "CONDA_CHANNEL_ALIAS"),
	files: func(i installation) []string {
		return []string{
			i.variable("CONDARC"), i.variable("MAMBARC"), "/etc/conda/.condarc", "/etc/conda/condarc", i.inPrefix(".condarc"),
			inHome(".condarc"), inHome(".mambarc"), inHome(".conda/.condarc"), inConfig("conda/.condarc"),
		}
	},
	ask: func(ctx context.Context, i installation) (a Answer, _ error) {
		var info struct{ Channels []string }
		err := i.runJSON(ctx, &info, withConfigHome(i.env), "info", "--json")
		for _, channel := range info.Channels {
			a.addURL(channel)
		}
		return a, err
	},
}
