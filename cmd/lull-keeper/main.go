// Command lull-keeper stands by one awake sandbox.
package main

import (
	"fmt"
	"os"

	"lull/internal/engine/control"
	gvisor "lull/internal/engine/gvisor/keeper"
	vm "lull/internal/engine/vm/keeper"
)

func main() {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == control.VMCommand:
		err = vm.Run()
	case len(os.Args) == 3:
		err = gvisor.Run(os.Args[1], os.Args[2])
	default:
		fmt.Fprintln(os.Stderr, "lull-keeper is started by Lull's host")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lull-keeper:", err)
		os.Exit(1)
	}
}
