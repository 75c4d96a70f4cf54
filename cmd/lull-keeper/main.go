// Command lull-keeper stands by one awake gVisor sandbox.
package main

import (
	"fmt"
	"os"

	"lull/internal/engine/gvisor/keeper"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "lull-keeper is started by Lull's host")
		os.Exit(2)
	}
	if err := keeper.Run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "lull-keeper:", err)
		os.Exit(1)
	}
}
