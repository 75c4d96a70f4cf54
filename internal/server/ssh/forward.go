package ssh

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"path"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"lull/internal/link"
	"lull/internal/manager"
	"lull/internal/sshagent"
)

// tcpEnds opens a channel for a TCP connection, in either direction.
type tcpEnds struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

// dial serves -L, -D and -W.
func (c *connection) dial(asked ssh.NewChannel) {
	target, err := parseTarget(asked)
	var tunnel manager.Tunnel
	if err == nil {
		tunnel, err = c.visit.Dial(c.ctx, target)
	}
	if err != nil {
		_ = asked.Reject(ssh.ConnectionFailed, plain(err.Error()))
		return
	}
	defer func() { _ = tunnel.Close() }()
	defer context.AfterFunc(c.ctx, func() { _ = tunnel.Close() })()
	if channel, requests, err := asked.Accept(); err == nil {
		c.join(channel, requests, tunnel)
	}
}

func parseTarget(asked ssh.NewChannel) (link.Dial, error) {
	if asked.ChannelType() == "direct-tcpip" {
		var ends tcpEnds
		err := ssh.Unmarshal(asked.ExtraData(), &ends)
		return link.Dial{Host: ends.Host, Port: int(ends.Port)}, err
	}
	var socket struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}
	err := ssh.Unmarshal(asked.ExtraData(), &socket)
	return link.Dial{Path: socket.Path}, err
}

// answer serves -R, and refuses every other global request.
func (c *connection) answer(req *ssh.Request) ([]byte, error) {
	kind, cancels := strings.CutPrefix(req.Type, "cancel-")
	var tcp struct {
		// Host is only repeated to the client: a forward is always on the guest's loopback.
		Host string
		Port uint32
	}
	var socket struct{ Path string }
	var at link.Listen
	switch {
	case kind == "tcpip-forward" && ssh.Unmarshal(req.Payload, &tcp) == nil && tcp.Port <= math.MaxUint16:
		at.Port = int(tcp.Port)
	case kind == "streamlocal-forward@openssh.com" && ssh.Unmarshal(req.Payload, &socket) == nil && path.IsAbs(socket.Path):
		at.Path = socket.Path
	default:
		return nil, errUnsupported
	}
	old := c.forwards[at]
	if cancels && old != nil {
		old.Close()
		delete(c.forwards, at)
		return nil, nil
	} else if cancels || old != nil || len(c.forwards) >= maxForwards {
		return nil, errors.New("the forward cannot be changed")
	}
	listener, err := c.visit.Listen(c.ctx, at)
	if err != nil {
		return nil, err
	}
	var answer []byte
	opens, opening := "forwarded-streamlocal@openssh.com", ssh.Marshal(struct{ Path, Reserved string }{Path: at.Path})
	if at.Path == "" {
		if at.Port = listener.Port; tcp.Port == 0 {
			answer = binary.BigEndian.AppendUint32(nil, uint32(at.Port))
		}
		// The caller's own port is not known, and this is OpenSSH's number for that.
		opens, opening = "forwarded-tcpip", ssh.Marshal(tcpEnds{tcp.Host, uint32(at.Port), "127.0.0.1", math.MaxUint16})
	}
	// A guest could name one port for every listener, and so keep them all out of the count.
	if c.forwards[at] != nil {
		listener.Close()
		return nil, errors.New("the guest gave a port twice")
	}
	c.forwards[at] = listener
	c.callBack(listener, opens, opening, func(channel ssh.Channel, requests <-chan *ssh.Request, guest *link.Tunnel) {
		tunnel := c.visit.Accepted(guest)
		defer func() { _ = tunnel.Close() }()
		c.join(channel, requests, tunnel)
	})
	return answer, nil
}

// forwardAgent serves -A, and returns the socket's path. That is under /dev, which is in
// memory, so that it never outlives a boot.
func (c *connection) forwardAgent() (string, error) {
	socket := "/dev/lull-agent-" + strings.ToLower(rand.Text()[:12])
	listener, err := c.visit.Listen(c.ctx, link.Listen{Path: socket})
	if err != nil {
		return "", err
	}
	c.callBack(listener, "auth-agent@openssh.com", nil, func(agent ssh.Channel, requests <-chan *ssh.Request, guest *link.Tunnel) {
		go ssh.DiscardRequests(requests)
		// A failure is for the guest's program to report.
		_, _ = sshagent.Relay(guest, agent), agent.Close()
	})
	return socket, nil
}

// callBack opens a channel to the client for each of a listener's callers, from now on.
func (c *connection) callBack(listener *link.Listener, kind string, opening []byte, serve func(ssh.Channel, <-chan *ssh.Request, *link.Tunnel)) {
	go listener.Serve(c.ctx, c.callers, func(guest *link.Tunnel) {
		if channel, requests, err := c.client.OpenChannel(kind, opening); err == nil {
			serve(channel, requests, guest)
		}
	})
}

// linger is how long the guest has to take what a client sent before it closed the channel.
const linger = time.Minute

// join copies both ways until both have ended, or either side has gone. It closes the channel.
func (c *connection) join(channel ssh.Channel, requests <-chan *ssh.Request, tunnel manager.Tunnel) {
	defer func() { _ = channel.Close() }()
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		if _, err := pour(tunnel, channel); err == nil {
			_ = tunnel.CloseWrite()
		}
	}()
	go func() {
		// The requests end when the channel is closed.
		ssh.DiscardRequests(requests)
		select {
		case <-delivered:
		case <-time.After(linger):
		}
		_ = tunnel.Close()
	}()
	if _, err := pour(channel, tunnel); err == nil {
		_ = channel.CloseWrite()
	}
	select {
	case <-delivered:
	case <-tunnel.Done():
	}
}

// pour copies in pieces as large as the link carries.
func pour(to io.Writer, from io.Reader) (int64, error) {
	return io.CopyBuffer(to, from, make([]byte, link.MaxMessage))
}
