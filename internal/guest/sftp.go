package guest

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/sys/unix"
)

// SFTPCommand is the argument that makes this program an SFTP server. That runs as a
// process of its own, so that the kernel holds it to its user's rights.
const SFTPCommand = "sftp"

// maxSFTPRead is the most that OpenSSH takes in one answer.
const maxSFTPRead = 255 << 10

// ServeSFTP speaks SFTP on standard input and output until the input ends.
func ServeSFTP() error {
	// Packets are small and a guest's system calls are costly, so many move with each.
	runtime.GOMAXPROCS(1)
	for fd := range uintptr(2) {
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, maxBuffered)
	}
	out := newGatherer(os.Stdout)
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{bufio.NewReaderSize(os.Stdin, maxBuffered), out}, sftp.WithAllocator(), sftp.WithMaxTxPacket(maxSFTPRead))
	if err != nil {
		return err
	}
	return cmp.Or(server.Serve(), out.flush())
}

// gatherer holds back what is written until the other goroutines have had their turn.
type gatherer struct {
	io.Closer
	written chan struct{}

	mu   sync.Mutex
	held *bufio.Writer
}

func newGatherer(to io.WriteCloser) *gatherer {
	g := &gatherer{Closer: to, written: make(chan struct{}, 1), held: bufio.NewWriterSize(to, maxBuffered/2)}
	go func() {
		for range g.written {
			runtime.Gosched()
			// A failure shows in the next Write.
			_ = g.flush()
		}
	}()
	return g
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case g.written <- struct{}{}:
	default:
	}
	return g.held.Write(p)
}

func (g *gatherer) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held.Flush()
}
