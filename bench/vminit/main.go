// Command vminit is the least that a stock virtual machine needs as its first process. It mounts
// the disk, and runs each line of the console, a JSON list, as a command.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
)

func main() {
	if err := errors.Join(loadDriver("virtio_mmio"), loadDriver("virtio_blk"), enterDisk(), stopEcho()); err != nil {
		log.Fatal(err)
	}
	// The mark sets an answer apart from what the kernel and the commands print.
	fmt.Println("vminit: <nil>")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var argv []string
		err := json.Unmarshal(lines.Bytes(), &argv)
		if err == nil {
			cmd := exec.Command(argv[0], argv[1:]...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			err = cmd.Run()
		}
		fmt.Println("vminit:", err)
	}
}

func loadDriver(name string) error {
	files, _ := filepath.Glob(filepath.Join(wire.DriversPath, "*-"+name+".ko"))
	if len(files) != 1 {
		return fmt.Errorf("there is no driver %s", name)
	}
	module, err := os.ReadFile(files[0])
	if err != nil {
		return err
	}
	return unix.InitModule(module, "")
}

func enterDisk() error {
	return errors.Join(unix.Mount("devtmpfs", "/dev", "devtmpfs", 0, ""), os.Mkdir("/disk", 0o755),
		unix.Mount("/dev/vda", "/disk", "ext4", 0, "noinit_itable,no_prefetch_block_bitmaps"),
		os.MkdirAll("/disk/dev", 0o755), unix.Mount("/dev", "/disk/dev", "", unix.MS_MOVE, ""),
		unix.Chroot("/disk"), os.Chdir("/"), os.Setenv("PATH", "/usr/bin"))
}

func stopEcho() error {
	terminal, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	if err != nil {
		return err
	}
	terminal.Lflag &^= unix.ECHO
	return unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, terminal)
}
