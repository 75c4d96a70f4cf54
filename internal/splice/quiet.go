package splice

import (
	"io"
	"net"

	"lull/internal/quiet"
)

// quietConn is a connection of the host's that package quiet reads and writes.
type quietConn struct{ *net.TCPConn }

func quieten(c io.ReadWriteCloser) io.ReadWriteCloser {
	if tcp, ok := c.(*net.TCPConn); ok {
		return quietConn{tcp}
	}
	return c
}

func (c quietConn) Read(p []byte) (int, error) { return quiet.Read(c, p) }

func (c quietConn) Write(p []byte) (int, error) {
	if err := quiet.Write(c, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
