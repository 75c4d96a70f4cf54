// Command traffic is both ends of the network benchmark: the least HTTP/1.1 that shows what a
// network costs. It runs on the host and in sandboxes.
//
//	traffic serve ADDRESS
//	traffic ADDRESS CONNECTIONS REQUESTS SEND FETCH keep|close
//
// The client sends SEND bytes with each request and gets FETCH back, and prints the nanoseconds taken.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const chunk = 256 << 10

func main() {
	var err error
	switch args := os.Args[1:]; len(args) {
	case 2:
		err = serve(args[1])
	case 6:
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(args[i], 10, 64)
			return n
		}
		err = load(args[0], number(1), number(2), number(3), number(4), args[5] == "keep")
	default:
		err = errors.New("see the comment in bench/traffic")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// peer is one end of a connection.
type peer struct {
	net.Conn
	lines *bufio.Reader
}

func newPeer(conn net.Conn) peer { return peer{conn, bufio.NewReaderSize(conn, 1024)} }

var filler = make([]byte, chunk)

func (p peer) send(start string, size int64) error {
	head := min(size, 1024)
	_, err := p.Write(append(fmt.Appendf(nil, "%s\r\nHost: bench\r\nContent-Length: %d\r\n\r\n", start, size), filler[:head]...))
	for size -= head; size > 0 && err == nil; size -= chunk {
		_, err = p.Write(filler[:min(size, chunk)])
	}
	return err
}

// receive returns a message's first line and the size of its body, which it drops.
func (p peer) receive() (start string, size int64, err error) {
	start, err = p.lines.ReadString('\n')
	for line := start; err == nil && line != "\r\n"; line, err = p.lines.ReadString('\n') {
		if text, ok := strings.CutPrefix(line, "Content-Length: "); ok {
			size, _ = strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		}
	}
	if err == nil && size <= int64(p.lines.Buffered()) {
		_, err = p.lines.Discard(int(size))
		return start, size, err
	}
	for buf, left := make([]byte, min(size, chunk)), size; left > 0 && err == nil; left -= chunk {
		_, err = io.ReadFull(p.lines, buf[:min(left, chunk)])
	}
	return start, size, err
}

func serve(address string) error {
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp4", address)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer func() { _ = conn.Close() }()
			for p := newPeer(conn); ; {
				start, _, err := p.receive()
				_, wanted, _ := strings.Cut(strings.TrimSuffix(start, " HTTP/1.1\r\n"), "/")
				size, _ := strconv.ParseInt(wanted, 10, 64)
				if err != nil || p.send("HTTP/1.1 200 OK", size) != nil {
					return
				}
			}
		}()
	}
}

func load(address string, connections, requests, send, fetch int64, keep bool) error {
	target, err := net.ResolveTCPAddr("tcp4", address)
	if err != nil {
		return err
	}
	request := func(p *peer, send, fetch int64) error {
		if p.Conn == nil {
			conn, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp4", target.String())
			if err != nil {
				return err
			}
			*p = newPeer(conn)
		}
		if err := p.send(fmt.Sprintf("POST /%d HTTP/1.1", fetch), send); err != nil {
			return err
		} else if _, size, err := p.receive(); err != nil || size != fetch {
			return errors.Join(fmt.Errorf("got %d bytes of %d", size, fetch), err)
		} else if !keep {
			_, p.Conn = p.Close(), nil
		}
		return nil
	}
	// slirp4netns resets connections that come to a forward together.
	peers := make([]peer, connections)
	for i := range peers {
		if err := request(&peers[i], 0, 0); err != nil {
			return err
		}
	}
	var workers errgroup.Group
	var taken atomic.Int64
	began := time.Now()
	for i := range peers {
		workers.Go(func() (err error) {
			for err == nil && taken.Add(1) <= requests {
				err = request(&peers[i], send, fetch)
			}
			return err
		})
	}
	err = workers.Wait()
	fmt.Println(time.Since(began).Nanoseconds())
	return err
}
