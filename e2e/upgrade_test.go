package e2e

import (
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestFailedWakeKeepsItsImageAndTheFiles(t *testing.T) {
	w := newWorld(t)
	id := decode[api.Sandbox](w, "create", "a").ID
	w.sh("a", "echo kept > /file")
	intact := w.startMarker("a")
	image := "store/gvisor/disks/" + id + "/memory/kernel"
	w.lull("hibernate", "a")
	w.onHost("cp " + image + " whole; echo >> " + image)
	w.refused(1, words("wake a"), "damaged", "lull restart a")
	w.is("a", api.Hibernated, "wake_failed")
	Contains(t, w.lull("console", "a", "--steps"), "✕", "damaged")
	w.onHost("cp whole " + image)
	intact()

	w.lull("hibernate", "a")
	w.onHost("echo >> " + image)
	w.lull("stop", "a")
	Equal(t, w.sh("a", "cat /file"), "kept")
}
