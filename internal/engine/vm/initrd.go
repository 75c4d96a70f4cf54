package vm

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/kit"
	"lull/internal/engine/vm/wire"
)

// WriteInitrd makes the archive, in cpio's newc format, of a kernel's first files: the program
// init, and the kit's drivers.
func WriteInitrd(path, init string, k kit.Kit) error {
	drivers, err := os.ReadDir(k.Path(kit.Drivers))
	var archive bytes.Buffer
	add := func(name string, mode uint32, from string) {
		var data []byte
		if from != "" && err == nil {
			data, err = os.ReadFile(from)
		}
		pad := func() { archive.Write(make([]byte, -archive.Len()&3)) }
		archive.WriteString("070701")
		// Inode, mode, user, group, links, time, size, four device numbers, the name's size, checksum.
		for _, field := range []int{0, int(mode), 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
			fmt.Fprintf(&archive, "%08x", field)
		}
		archive.WriteString(name + "\x00")
		pad()
		archive.Write(data)
		pad()
	}
	add(wire.InitPath, unix.S_IFREG|0o555, init)
	add(wire.DriversPath, unix.S_IFDIR|0o755, "")
	for _, driver := range drivers {
		add(filepath.Join(wire.DriversPath, driver.Name()), unix.S_IFREG|0o444, filepath.Join(k.Path(kit.Drivers), driver.Name()))
	}
	if add("TRAILER!!!", 0, ""); err != nil {
		return err
	}
	return os.WriteFile(path, archive.Bytes(), 0o600)
}
