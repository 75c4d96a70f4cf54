package inside

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
)

// limitDisks has the kernel keep back, from root too, all that is past the sandbox's limit or the
// store's room. So a program meets a full disk, where QEMU would have to stop the machine.
func (m *machine) limitDisks(storeRoom int64) error {
	var root, state unix.Statfs_t
	if err := errors.Join(unix.Statfs(rootDir, &root), unix.Statfs(stateDir, &state)); err != nil {
		return err
	}
	m.room = storeRoom
	room := storeRoom - unwrittenBlocks()
	if s := m.sandbox; s.LimitBlocks > 0 {
		room = min(room, s.LimitBlocks-(s.RootFree-int64(root.Bfree))-(s.StateFree-int64(state.Bfree)))
	}
	keepingBack := func(disk string, fs *unix.Statfs_t) func() error {
		const usual = 4096
		blocks := min(max(usual, int64(fs.Bfree)-room), int64(fs.Blocks))
		return writing(fileSystemSetting(m.disks[disk], "reserved_clusters"), strconv.FormatInt(blocks, 10))
	}
	return inTurn(keepingBack(wire.RootDisk, &root), keepingBack(wire.StateDisk, &state))
}

// unwrittenBlocks returns what the store has yet to be given.
func unwrittenBlocks() int64 {
	text, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(text), "\nDirty:")
	count, _, _ := strings.Cut(rest, "kB")
	kib, _ := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
	return kib << 10 / wire.BlockBytes
}
