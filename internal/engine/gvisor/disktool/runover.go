package disktool

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// RunOver runs a program that reads a disk. The paths are a Program in JSON, and then the disk.
const RunOver control.Op = "run-over"

// Program is what RunOver runs. The path of the disk's root is added to Argv.
type Program struct {
	Dir       string
	Argv, Env []string
}

func runOver(args []string) error {
	var p Program
	if err := json.Unmarshal([]byte(args[0]), &p); err != nil {
		return err
	}
	fd, err := openDisk(args[1:])
	if err != nil {
		return err
	}
	root := os.NewFile(uintptr(fd), "root")
	defer control.CloseFiles(root)

	// The program must end with this process. The signal follows the thread, and a program that
	// gained capabilities as it started would not get it.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	cmd := exec.Cmd{
		Path: p.Argv[0], Args: append(p.Argv, "/proc/self/fd/3/."), Env: append([]string{}, p.Env...), Dir: p.Dir,
		ExtraFiles: []*os.File{root}, SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.600q", err, strings.Join(strings.Fields(string(output)), " "))
	}
	return nil
}
