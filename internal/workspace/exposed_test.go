package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func TestPathLosesWhatAGuestCouldWrite(t *testing.T) {
	dir := Must(filepath.EvalSymlinks(t.TempDir()))
	OK(t, os.MkdirAll(dir+"/shared/.venv/bin", 0o755))
	for link, target := range map[string]string{"in": "shared/.venv", "shared/out": "/usr/bin", "through": dir + "/shared/out", "fine": "/usr/bin", "loop": "loop"} {
		OK(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	kept := []string{"/usr/bin", dir + "/shared-not/bin", dir + "/fine"}
	dropped := []string{"", ".", "node_modules/.bin", dir + "/shared", dir + "//shared/later/", dir + "/in/bin", dir + "/through", dir + "/x/../shared/bin", dir + "/loop"}
	t.Setenv("PATH", strings.Join(append(dropped, kept...), ":"))
	var exposed Exposed
	exposed.Add(dir + "/shared")
	Equal(t, os.Getenv("PATH"), strings.Join(kept, ":"))
	Equal(t, exposed.Holds(dir+"/in/pip.conf"), true)

	t.Setenv("PATH", ".")
	exposed.Add()
	Equal(t, os.Getenv("PATH"), "/usr/bin:/bin")
}
