package guest

import (
	"fmt"
	"os"
	"strings"

	"lull/internal/link"
)

// setUpShare readies the shared folder, if there is one. Nothing that fails here
// stops a boot.
func setUpShare(share *link.Share) {
	if share == nil {
		return
	}
	if err := editFile("/etc/gitconfig", trustingOwners); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
}

// trustingOwners returns system settings with which git works in another user's
// repository. Before 2.46, git has no way to name only those under one folder.
// The addition comes first, so that whatever else is set overrides it.
func trustingOwners(settings string) string {
	const mark = "# set by Lull, since the shared folder has one owner for all users"
	if strings.Contains(settings, mark) {
		return settings
	}
	return "[safe] " + mark + "\n\tdirectory = *\n" + strings.TrimPrefix(settings, "\ufeff")
}
