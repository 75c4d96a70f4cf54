// Command lull-guest is PID 1 in every sandbox.
package main

import (
	"fmt"
	"os"

	"lull/internal/guest"
)

func main() {
	fmt.Fprintln(os.Stderr, "lull-guest:", guest.Run())
	os.Exit(1)
}
