package control

import "net/netip"

// The keeper of a virtual machine takes no OpBoot or OpLoad, and differs in these:
//
//   - OpAttach brings the console file and, unless the kernel is to boot, the files of VMFiles.
//     After those may come a pipe, which gives a byte once the RAM file has been filled.
//   - OpSync also has the guest write out its caches, and leaves it ready to be saved or copied.
//   - OpSave brings the files of VMFiles, empty. Its reply brings QEMU's pagemap and mem.

// VMCommand is the argument that makes a keeper one of a virtual machine.
const VMCommand = "vm"

// DevicesFile has the state of a saved machine's CPUs and devices.
const DevicesFile = "devices"

// VMFiles is the order in which they travel.
var VMFiles = []string{DevicesFile, HeldFile}

// The files of a virtual machine's folder that QEMU is given. Each disk is a qcow2 file over a
// base that never changes.
const (
	RAMFile    = "ram"
	RootDisk   = "root"
	StateDisk  = "state"
	DiskSuffix = ".qcow2"
	BaseSuffix = ".base"
	// InitrdFile is needed only to boot the kernel.
	InitrdFile = "initrd"
)

// The accelerators.
const (
	KVM = "kvm"
	TCG = "tcg"
)

// VM goes with an Attach to the keeper of a virtual machine.
type VM struct {
	Kit   string `json:"kit"`
	Accel string `json:"accel"`
	CPUs  int    `json:"cpus"`
	// RAMMiB is the sandbox's memory and its kernel's.
	RAMMiB int `json:"ram_mib"`
	// Shared says that the guest has, or is to have, a mount for a shared folder.
	Shared bool `json:"shared,omitempty"`
	// Fresh says that the guest has not yet mounted its disks.
	Fresh      bool `json:"fresh,omitempty"`
	CheckDisks bool `json:"check_disks,omitempty"`
	// LimitMiB, unless 0, is the disks' limit, and MaxFileBytes what the host holds each file to.
	// RootFree and StateFree are the free blocks of their bases.
	LimitMiB     int     `json:"limit_mib,omitempty"`
	MaxFileBytes int64   `json:"max_file_bytes,omitempty"`
	RootFree     int64   `json:"root_free,omitempty"`
	StateFree    int64   `json:"state_free,omitempty"`
	Network      Network `json:"network"`
}

// Network is the guest's place on its Ethernet.
type Network struct {
	Address    netip.Prefix `json:"address"`
	Gateway    netip.Addr   `json:"gateway"`
	MAC        []byte       `json:"mac"`
	GatewayMAC []byte       `json:"gateway_mac"`
	MTU        int          `json:"mtu"`
}
