// Command lull-guest is PID 1 in every sandbox. Under another name it opens links.
package main

import (
	"fmt"
	"os"
	"path"

	"lull/internal/guest"
)

func main() {
	if path.Base(os.Args[0]) != guest.OpenerName {
		fmt.Fprintln(os.Stderr, "lull-guest:", guest.Run())
		os.Exit(1)
	}
	if err := guest.Open(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, guest.OpenerName+":", err)
		os.Exit(1)
	}
}
