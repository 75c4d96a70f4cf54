package wire

import "net/netip"

// Verb names an order.
type Verb string

// The orders, which the init carries out one at a time.
const (
	// Greet is answered once the kernel has booted, and all is done that needs no disk.
	Greet Verb = "greet"
	// Run lets the sandbox's programs run, and ends any hold. The first mounts the disks.
	Run Verb = "run"
	// News only brings the time, and the room in the store.
	News Verb = "news"
	// Freeze stops the sandbox's programs. The kernel and the init go on.
	Freeze Verb = "freeze"
	// Sync writes out all that frozen programs have changed. After its answer the init sends
	// nothing but answers until Run.
	Sync Verb = "sync"
	// Fence only shows that all that was sent before it has arrived.
	Fence Verb = "fence"
	// Export, in the place of the first Run, sends on Layer how the root disk differs from the
	// state disk, which holds its image.
	Export Verb = "export"
)

// Order is a request of the keeper's.
type Order struct {
	Verb   Verb   `json:"verb"`
	Serial uint64 `json:"serial"`
	// Network comes with Greet.
	Network *Network `json:"network,omitempty"`
	// Time is when it was sent, in Unix nanoseconds.
	Time int64 `json:"time"`
	// Room comes with Run and News. It is the blocks that the store can spare.
	Room int64 `json:"room"`
	// Seed and Sandbox come with Run.
	Seed    []byte   `json:"seed,omitempty"`
	Sandbox *Sandbox `json:"sandbox,omitempty"`
}

// LittleRoom is the Room below which it has to be followed closely.
const LittleRoom = 8 << 30 / BlockBytes

// BlockBytes is the size of a disk's blocks.
const BlockBytes = 4096

// Network is what Greet tells the init.
type Network struct {
	Address    netip.Prefix `json:"address"`
	Gateway    netip.Addr   `json:"gateway"`
	GatewayMAC []byte       `json:"gateway_mac"`
}

// Sandbox is what Run tells the init.
type Sandbox struct {
	MemoryMiB int `json:"memory_mib"`
	// CheckDisks asks for a full check before they are mounted.
	CheckDisks bool `json:"check_disks,omitempty"`
	// LimitBlocks, unless 0, is what the two disks may use beyond what their images do. The
	// images leave RootFree and StateFree.
	LimitBlocks int64 `json:"limit_blocks,omitempty"`
	RootFree    int64 `json:"root_free,omitempty"`
	StateFree   int64 `json:"state_free,omitempty"`
	// Shared says that the keeper has a folder to serve.
	Shared bool `json:"shared,omitempty"`
}

// Answer ends the Order of that serial.
type Answer struct {
	Serial uint64 `json:"serial"`
	Error  string `json:"error,omitempty"`
}

// The serial numbers by which the init knows the disks.
const (
	ToolsDisk = "tools"
	RootDisk  = "root"
	StateDisk = "state"
)

// InitPath is where the kernel finds the init, and DriversPath the folder of its first modules.
const (
	InitPath    = "/init"
	DriversPath = "/drivers"
)
