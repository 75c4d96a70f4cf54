// Command lull-host is a store's host. The lull command starts it.
package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/engine/gvisor/disktool"
	"lull/internal/home"
	"lull/internal/host"
	"lull/internal/launch"
)

func main() {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == disktool.Command:
		err = disktool.Run(os.Args[2:])
	case len(os.Args) == 3 && (os.Args[1] == launch.ServeCommand || os.Args[1] == launch.LookCommand):
		err = run(os.Args[1], home.Home(os.Args[2]))
	default:
		fmt.Fprintln(os.Stderr, "lull-host is started by the lull command")
		os.Exit(2)
	}
	if err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

// run tells the command that started it either that it is ready, or why not.
func run(command string, h home.Home) (err error) {
	// Whatever the user's shell left open must not live on in the host's children.
	_ = unix.CloseRange(launch.ReadyFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC)
	starter := os.NewFile(launch.ReadyFD, "starter")
	tell := func(failure *api.Error) {
		_ = json.NewEncoder(starter).Encode(failure)
		_ = starter.Close()
	}
	ready := func() { tell(nil) }
	if command == launch.ServeCommand {
		err = host.Serve(h, func() {
			ready()
			_ = unix.Close(launch.StartLockFD)
		})
	} else if conn, connErr := net.FileConn(os.Stdin); connErr != nil {
		err = connErr
	} else {
		err = host.Look(h, conn, ready)
	}
	if err != nil {
		tell(api.AsError(err))
	}
	return err
}
