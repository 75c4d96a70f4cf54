package manager

import (
	"fmt"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/home"
	"lull/internal/units"
)

// lowSpace is about what an image and one saved memory take.
const lowSpace = 2 << 30

const noSpaceHint = "free some space on the store's disk (`lull ls --all` shows what each sandbox takes), then try again"

func checkSpace(h home.Home) api.Check {
	var fs unix.Statfs_t
	if err := unix.Statfs(string(h), &fs); err != nil {
		return api.Check{Name: "store", Status: api.CheckFailed, Detail: fmt.Sprint(h, ": ", err), Fix: "set LULL_HOME to a folder of your own"}
	}
	free := int64(fs.Bavail) * fs.Bsize
	check := api.Check{Name: "store", Status: api.CheckOK, Detail: fmt.Sprintf("%s has %s free", h, units.FormatBytes(free))}
	if free < lowSpace {
		check.Status, check.Fix = api.CheckWarning, "free some space, or set LULL_HOME to a folder on a larger disk"
	}
	return check
}
