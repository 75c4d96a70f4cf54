package registries

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
)

// pipScript asks pip's own code. Python runs it with no site module, which would follow
// the .pth file of an editable install into a project's folder, and run what is there.
const pipScript = `
import json, os, site, sys
prefix = os.path.dirname(os.path.dirname(sys.executable))
sys.path += [site.getusersitepackages()] + site.getsitepackages([prefix, sys.prefix])
if os.path.exists(prefix + "/pyvenv.cfg"):
    sys.prefix = prefix
try:
    from pip._internal.configuration import Configuration
    from pip._internal.models.index import PyPI
except ImportError:
    print("{}")
    sys.exit()
config, settings = Configuration(isolated=False), {}
config.load()
for key, value in config.items():
    settings.update(value if isinstance(value, dict) else {key: value})
print(json.dumps({"index": PyPI.simple_url, "files": PyPI.file_storage_domain, "settings": settings}))
`

var pip = tool{
	name: "pip", programs: []string{"python3", "python"}, ask: askPip,
	heeds: oneOf("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_CONFIG_FILE"),
	files: func(i installation) []string {
		return []string{
			i.variable("PIP_CONFIG_FILE"), "/etc/pip.conf", "/etc/xdg/pip/pip.conf", inHome(".pip/pip.conf"), inConfig("pip/pip.conf"),
			i.inPrefix("pip.conf"), i.inPrefix("bin/pip3"),
		}
	},
}

func askPip(ctx context.Context, i installation) (a Answer, err error) {
	var told struct {
		Index, Files string
		Settings     map[string]string
	}
	if err := i.runJSON(ctx, &told, withConfigHome(i.env), "-I", "-S", "-B", "-c", pipScript); err != nil {
		return a, err
	}
	setting := func(key string) []string {
		return strings.Fields(cmp.Or(told.Settings[":env:."+key], told.Settings["install."+key], told.Settings["global."+key]))
	}
	a.addURL(told.Index)
	a.addURL("https://" + told.Files)
	var trusted []string
	mirrors := func(key string) string {
		var urls []string
		for _, text := range setting(key) {
			s, ok := a.addURL(text)
			if !ok || key == "index-url" && s.sameAs(told.Index) {
				continue
			}
			urls = append(urls, s.String())
			if slices.ContainsFunc(setting("trusted-host"), oneOf(s.url.Host, s.url.Hostname())) {
				trusted = append(trusted, s.url.Host)
			}
		}
		return strings.Join(urls, " ")
	}
	a.setEnv("PIP_INDEX_URL", mirrors("index-url"))
	a.setEnv("PIP_EXTRA_INDEX_URL", mirrors("extra-index-url"))
	// pip ignores a plain http mirror that is not named here.
	a.setEnv("PIP_TRUSTED_HOST", strings.Join(trusted, " "))
	return a, nil
}

func withConfigHome(env []string) []string {
	if folder := os.Getenv("XDG_CONFIG_HOME"); folder != "" {
		return append(slices.Clip(env), "XDG_CONFIG_HOME="+folder)
	}
	return env
}
