package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"lull/internal/store"
	. "lull/internal/testkit"
)

func TestTheGuestFollowsTheHostsMirrorAndNeverChoosesIt(t *testing.T) {
	_, err := exec.LookPath("npm")
	Need(t, err == nil, "npm")
	w := emptyWorld(t)
	w.env = append(w.env, "PATH="+w.dir+"/project/node_modules/.bin:"+os.Getenv("PATH"), "NPM_CONFIG_REGISTRY=", "npm_config_registry=")
	w.copyTemplate()
	w.onHost("echo registry=https://me:password@first.test/npm/ >.npmrc")
	w.lull(words("create one --start --workspace project")...)
	w.lull(words("create own --env npm_config_registry=mine")...)
	Equal(t, w.variable("one", "npm_config_registry"), "https://first.test/npm/")
	Equal(t, w.variable("own", "npm_config_registry"), "mine")

	w.sh("one", `mkdir -p node_modules/.bin; echo registry=https://guest.test >.npmrc
		printf '#!/bin/sh\ntouch "$HOME/ran"' >node_modules/.bin/npm; chmod +x node_modules/.bin/npm`)
	for _, step := range []struct{ doze, mirror string }{{"hibernate one", "https://second.test"}, {"host stop", "https://third.test"}} {
		w.lull(words(step.doze)...)
		w.onHost("echo registry=" + step.mirror + " >.npmrc")
		Equal(t, w.variable("one", "npm_config_registry"), step.mirror)
	}
	w.onHost("test ! -e ran")

	Equal(t, w.lull("config", "set", "network.registries", "https://me:password@own.test/x, *.b.test"), "network.registries is https://own.test/x,*.b.test")
	w.refused(2, words("config set network.registries *"), "entry 1")

	db := Must(store.Open(filepath.Join(w.home, "lull.db")))
	defer func() { _ = db.Close() }()
	Contains(t, string(Must(db.Registries())["image/"+Must(db.Images())[0].Baked]), `"host":`)
}
