// Command lull-guest is PID 1 in every sandbox, and the init of a virtual machine. Under another
// name it opens links, and with an argument it serves SFTP.
package main

import (
	"fmt"
	"os"
	"path"

	"lull/internal/engine/vm/inside"
	"lull/internal/guest"
)

func main() {
	var err error
	name := path.Base(os.Args[0])
	switch {
	case inside.IsInit():
		err = inside.Run()
	case name == guest.OpenerName:
		err = guest.Open(os.Args[1:])
	case len(os.Args) == 2 && os.Args[1] == guest.SFTPCommand:
		err = guest.ServeSFTP()
	default:
		if err = inside.Enter(); err == nil {
			err = guest.Run()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
}
