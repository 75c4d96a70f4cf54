// Package kit keeps, in a store, the parts of Debian that a virtual machine needs.
//
// QEMU has no numbered versions of its microvm. So a kit never changes, and is kept while any
// machine or saved memory needs it.
package kit

import (
	"os"
	"path/filepath"
)

// Kit is a folder that is named for what it holds.
type Kit string

// What a kit holds.
const (
	// Programs is the /usr of QEMU's root.
	Programs = "usr"
	// Kernel is not compressed, and has a PVH entry.
	Kernel = "kernel"
	// Drivers is a folder of the uncompressed modules that reach the virtual devices. They are
	// loaded in the order of their names.
	Drivers = "drivers"
	// Tools is an ext4 file system that is the /usr of the guest's init. It has sbin/modprobe,
	// sbin/e2fsck, their libraries and every module.
	Tools = "tools.ext4"
	// Empty is an empty ext4 file system of DiskBytes.
	Empty = "empty.ext4"

	aboutFile = "about"
	// formatDefaults stands in for the host's /etc/mke2fs.conf.
	formatDefaults = "mke2fs.conf"
)

// QEMU is its path in its root.
const QEMU = "/usr/bin/qemu-system-x86_64"

// DiskBytes is the size of every root disk and state disk, as the guest sees it.
const DiskBytes = 256 << 30

// ID returns the kit's name.
func (k Kit) ID() string { return filepath.Base(string(k)) }

// Path returns that of one part.
func (k Kit) Path(part string) string { return filepath.Join(string(k), part) }

// About names the versions of QEMU and Linux.
func (k Kit) About() string {
	about, err := os.ReadFile(k.Path(aboutFile))
	if err != nil {
		return "unknown versions of QEMU and Linux"
	}
	return string(about)
}

// isWhole reports whether every part is there.
func (k Kit) isWhole() bool {
	for _, part := range []string{QEMU, Kernel, Drivers, Tools, Empty} {
		if _, err := os.Stat(k.Path(part)); err != nil {
			return false
		}
	}
	return true
}
