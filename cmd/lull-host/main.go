package main

import (
	"fmt"
	"os"

	"lull/internal/engine/gvisor/disktool"
)

func main() {
	if err := disktool.Run(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}
