// Command lull-sentry is gVisor's kernel for one sandbox.
package main

import (
	"fmt"
	"os"

	"lull/internal/engine/gvisor/sentry"
)

func main() {
	fmt.Fprintln(os.Stderr, "lull-sentry:", sentry.Run())
	os.Exit(1)
}
