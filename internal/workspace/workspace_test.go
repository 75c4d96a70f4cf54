package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "lull/internal/testkit"
)

func newTree(t *testing.T) (string, Policy) {
	dir := Must(filepath.EvalSymlinks(t.TempDir()))
	for _, folder := range []string{"people/me/.ssh", "people/me/code", "data/store", "keys"} {
		OK(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	for link, target := range map[string]string{"to-etc": "/etc", "to-code": "people/me/code", "to-ssh": "people/me/.ssh", "people/me/.aws": "../../keys", "broken": "nothing"} {
		OK(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	OK(t, os.WriteFile(dir+"/file", nil, 0o644))
	return dir, Policy{Store: dir + "/data/store", Homes: []string{dir + "/people/me"}}
}

func TestResolve(t *testing.T) {
	dir, policy := newTree(t)
	for path, why := range map[string]string{
		"/": "system folder", "/usr/local/src": "system folder", "/tmp": "system folder", dir + "/to-etc": "system folder",
		"/home/someone": "it is a home folder", dir + "/people/me/": "it is a home folder", dir + "/to-code/..": "it is a home folder",
		dir + "/people": "holds a home folder", dir + "/to-ssh/new": "dot-folders", dir + "/people/me/.aws": "dot-folders",
		dir + "/data": "holds Lull's store", dir + "/data/store/x": "in Lull's store",
		dir + "/file": "not a directory", dir + "/broken/x": "leads nowhere", dir + "/a\nb": "not plain text", "code": "not absolute",
	} {
		_, err := policy.Resolve(path)
		Contains(t, path+fmt.Sprint(err), why)
	}
	for path, want := range map[string]string{"/to-code": "/people/me/code", "/to-code/new/.deep": "/people/me/code/new/.deep", "/data/store2": "/data/store2"} {
		Equal(t, Must(policy.Resolve(dir+path)), dir+want)
	}
	Equal(t, len(Must(os.ReadDir(dir+"/to-code"))), 0)
}

func TestPrepareMakesTheFolderButFollowsNoNewLink(t *testing.T) {
	dir, policy := newTree(t)
	OK(t, policy.Prepare(dir+"/new/project"))
	OK(t, os.Remove(dir+"/new/project"))
	OK(t, os.Symlink(dir+"/keys", dir+"/new/project"))
	Contains(t, fmt.Sprint(policy.Prepare(dir+"/new/project")), "now leads to")
}
