package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// setUpShare readies the shared folder, if there is one. Nothing that fails here
// stops a boot.
func setUpShare(share *link.Share) {
	if share == nil {
		return
	}
	if err := editFile("/etc/gitconfig", 0o644, trustingOwners); err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
	for _, folder := range share.Local {
		if err := mountLocal(folder); err != nil {
			fmt.Fprintf(os.Stderr, "lull-guest: keep %s on the root disk: %v\n", folder, err)
		}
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

// localFolders holds, on the root disk, the subfolders that are not shared.
const localFolders = "/var/lib/lull/local"

// mountLocal shows a folder of the root disk in the shared one, where the engine
// keeps a place for it.
func mountLocal(folder string) error {
	own := filepath.Join(localFolders, folder)
	if _, err := os.Lstat(own); err != nil {
		if err := os.MkdirAll(own, 0o755); err != nil {
			return err
		}
		if err := os.Chown(own, link.WorkspaceOwner, link.WorkspaceOwner); err != nil {
			return err
		}
	}
	return unix.Mount(own, filepath.Join(workspace, folder), "", unix.MS_BIND, "")
}
