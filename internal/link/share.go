package link

// WorkspaceOwner is the user, and the group, that own every file of a shared
// folder as the guest sees it. It is the first plain user of most images, and
// root needs no ownership.
const WorkspaceOwner = 1000

// Share describes a guest's shared folder.
type Share struct {
	// Local lists the subfolders that are to be on the root disk.
	Local []string `json:"local,omitempty"`
}
