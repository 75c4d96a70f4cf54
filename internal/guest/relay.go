package guest

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
	"lull/internal/quiet"
)

// linger is how long a program has to read what the host wrote before it left.
const linger = time.Minute

// relay accepts the call, and joins a socket to it until both directions have ended or
// either side has gone. It closes the socket.
func relay(st *link.Stream, conn *os.File) error {
	defer func() { _ = conn.Close() }()
	if err := st.Send(link.KindBegun, nil); err != nil {
		return err
	}
	defer whenDone(st, func() {
		_, _ = conn.SetReadDeadline(time.Unix(1, 0)), conn.SetWriteDeadline(time.Now().Add(linger))
	})()
	tunnel, delivered := st.Tunnel(), make(chan struct{})
	go func() {
		deliver(conn, tunnel)
		close(delivered)
		// A program may stop reading and still answer, and the host must not wait on it.
		_, _ = io.Copy(io.Discard, tunnel)
	}()
	buf := buffers.Get().(*[link.MaxMessage]byte)
	err := output{file: conn}.copy(func(_ link.Kind, data []byte) { _, _ = tunnel.Write(data) }, buf[:])
	buffers.Put(buf)
	if errors.Is(err, io.EOF) {
		err = tunnel.CloseWrite()
	} else if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	<-delivered
	return err
}

// deliver copies what the host writes to the socket, until either is done.
func deliver(conn *os.File, from io.Reader) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	// Most connections carry little, and the others repay a larger buffer.
	for buf := make([]byte, 4<<10); err == nil; {
		var n int
		if n, err = from.Read(buf); n < len(buf) {
			err = errors.Join(err, quiet.Write(conn, buf[:n]))
		} else if _, err = conn.Write(buf); len(buf) < link.BulkSize/4 {
			buf = make([]byte, 8*len(buf))
		}
	}
	if errors.Is(err, io.EOF) {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
}
