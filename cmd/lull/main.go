// Command lull is Lull's command line. It carries the other programs inside it,
// so that one file is the whole installation.
package main

import (
	"embed"
	"io/fs"
	"os"

	"lull/internal/cli"
)

//go:embed all:programs
var embedded embed.FS

func main() {
	programs, _ := fs.Sub(embedded, "programs")
	os.Exit(cli.Main(os.Args[1:], programs))
}
