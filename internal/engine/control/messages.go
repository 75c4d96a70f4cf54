// Package control is the protocol from the host to a keeper, and from a keeper
// to its sentry. A host may meet the keeper of any earlier build, so operations
// and fields may be added but never changed.
package control

// FD is where a keeper or a sentry inherits its first connection.
const FD = 3

// Op names a request.
type Op string

// The operations. The files that travel with each are listed in order.
const (
	// OpBoot starts a sentry that belongs to no sandbox yet. To a sentry it brings
	// the Ethernet, the link, the console, and a file server's socket for each of the root disk,
	// the guest program and, if shared, the workspace, which also has the watch
	// socket; the reply brings the sentry's statm.
	OpBoot Op = "boot"
	// OpAttach gives the sentry to a sandbox, and leaves it frozen. To a keeper it
	// brings the console file and, for a restore, the files of MemoryFiles. A
	// sentry gets all of those that gVisor wrote, and its reply brings the
	// guest's memory.
	OpAttach Op = "attach"
	OpFreeze Op = "freeze"
	OpThaw   Op = "thaw"
	// OpContinue has a keeper undo a SIGSTOP of its sentry.
	OpContinue Op = "continue"
	// OpLoad returns once a restored guest has all its pages, which a save would wait for.
	OpLoad Op = "load"
	// OpSave brings the files of MemoryFiles, empty.
	OpSave Op = "save"
	// OpSync flushes the file systems under the root disk and the workspace.
	OpSync Op = "sync"
	// OpLink's reply brings the host's end of the link.
	OpLink Op = "link"
	// OpEthernet's reply brings the gateway's end of the Ethernet.
	OpEthernet Op = "ethernet"
	// OpStatus is answered at once, even during another operation.
	OpStatus Op = "status"
	// OpExport, in the place of a virtual machine's first thaw, brings a pipe for the tar of its
	// root disk's changes.
	OpExport Op = "export"
)

// The files of a saved memory. The last is the keeper's; the others are gVisor's.
const (
	KernelFile    = "kernel"
	PageIndexFile = "page-index"
	PagesFile     = "pages"
	HeldFile      = "held"
)

// MemoryFiles is the order in which they travel.
var MemoryFiles = []string{KernelFile, PageIndexFile, PagesFile, HeldFile}

// The files in a sandbox's folder that its keeper makes.
const (
	LockFile   = "keeper.lock"
	SocketFile = "keeper.sock"
)

// Request is one operation, with the part that it needs.
type Request struct {
	Op     Op      `json:"op"`
	Shape  *Shape  `json:"shape,omitempty"`
	Attach *Attach `json:"attach,omitempty"`
	VM     *VM     `json:"vm,omitempty"`
	Watch  *Watch  `json:"watch,omitempty"`
	Events []Event `json:"events,omitempty"`
	// Volumes are the places for the mounts that come before the request's other files.
	Volumes []string `json:"volumes,omitempty"`
}

// Shape is all that gVisor must know before it boots.
type Shape struct {
	CPUs   int  `json:"cpus"`
	Shared bool `json:"shared"`
}

// Attach makes a booted sentry into one sandbox. Paths are relative to the
// keeper's working folder, which keeps them clear of overlayfs's separators.
type Attach struct {
	Dir   string   `json:"dir"`
	Upper string   `json:"upper"`
	Work  string   `json:"work"`
	Lower []string `json:"lower"` // the highest first
	// Workspace is empty if isolated. A shared shape then gets the root disk's own folder.
	Workspace []byte `json:"workspace,omitempty"`
	// KeepOwner gives new files in the workspace to its owner, not to the keeper.
	KeepOwner bool   `json:"keep_owner,omitempty"`
	Hostname  string `json:"hostname"`
	MemoryMiB int    `json:"memory_mib"`
	// Local lists the workspace's subfolders on which the guest mounts its own.
	Local []string `json:"local,omitempty"`
	// AllowGitHooks serves the workspace with no guard on git's files.
	AllowGitHooks bool `json:"allow_git_hooks,omitempty"`
}

// Workspace is where the guest has the shared folder.
const Workspace = "/workspace"

// Reply answers a Request.
type Reply struct {
	Error       string `json:"error,omitempty"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	// FileBytes is the part of MemoryBytes that is pages of files.
	FileBytes   int64  `json:"file_bytes,omitempty"`
	CPUFeatures string `json:"cpu_features,omitempty"`
	Watch       uint64 `json:"watch,omitempty"`
	// RAMAddress is where QEMU has mapped the guest's memory.
	RAMAddress int64 `json:"ram_address,omitempty"`
	// Fresh is VM.Fresh for the memory that was saved.
	Fresh bool `json:"fresh,omitempty"`
}

// HeadroomMiB is what the host allows a sandbox beyond its own memory, for its
// kernel and keeper.
const HeadroomMiB = 256
