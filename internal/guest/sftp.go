package guest

import (
	"bufio"
	"io"
	"os"

	"github.com/pkg/sftp"

	"lull/internal/link"
)

// SFTPCommand is the argument that makes this program an SFTP server. That runs as a
// process of its own, so that the kernel holds it to its user's rights.
const SFTPCommand = "sftp"

// ServeSFTP speaks SFTP on standard input and output until the input ends.
func ServeSFTP() error {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{bufio.NewReaderSize(os.Stdin, link.BulkSize), os.Stdout}, sftp.WithAllocator())
	if err != nil {
		return err
	}
	return server.Serve()
}
