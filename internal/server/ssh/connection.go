// Package ssh is the SSH server of every sandbox. It runs in the host, on connections that
// the API has let in, and so asks for no credential of its own.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"

	"lull/api"
	"lull/internal/link"
	"lull/internal/manager"
)

// The limits of one connection.
const (
	maxChannels = 256 // that the client opens
	maxForwards = 64  // listeners in the guest
	maxCallers  = 64  // connections that the guest opens through those
)

const (
	handshakeWait = 2 * time.Minute
	// lastWords is how long sessions have to say how they ended, once the sandbox has.
	lastWords = time.Second
	// OpenSSH says that it has stopped reading a command's output only to a server whose
	// version starts like this. Otherwise `ssh NAME yes | head` would never end.
	version = "SSH-2.0-OpenSSH_compatible Lull"
)

type connection struct {
	// ctx ends with the connection.
	ctx    context.Context
	client ssh.Conn
	visit  *manager.Visit
	opts   api.SSHOptions
	// callers holds a token for each connection that the guest has opened.
	callers chan struct{}
	// forwards belongs to the goroutine that answers global requests.
	forwards map[link.Listen]*link.Listener
	// agentSocket forwards the client's agent the first time that it is called.
	agentSocket func() (string, error)
}

// Serve speaks SSH on conn until the client leaves, the sandbox's programs end or ctx does.
func Serve(ctx context.Context, conn net.Conn, key ssh.Signer, visit *manager.Visit, opts api.SSHOptions) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(lastWords)) })
	late := time.AfterFunc(handshakeWait, cancel)
	client, channels, requests, err := ssh.NewServerConn(conn, configure(ctx, key, visit))
	if late.Stop(); err != nil {
		return
	}
	c := &connection{ctx: ctx, client: client, visit: visit, opts: opts, callers: make(chan struct{}, maxCallers), forwards: map[link.Listen]*link.Listener{}}
	c.agentSocket = sync.OnceValues(c.forwardAgent)
	go func() {
		select {
		case <-visit.Done():
			_ = conn.SetDeadline(time.Now().Add(lastWords))
		case <-ctx.Done():
		}
	}()
	go func() {
		for req := range requests {
			// A keep-alive is a request that is refused, and the sandbox hears nothing of it.
			answer, err := c.answer(req)
			_ = req.Reply(err == nil, answer)
		}
	}()
	slots := make(chan struct{}, maxChannels)
	for channel := range channels {
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				c.open(channel)
			}()
		default:
			_ = channel.Reject(ssh.ResourceShortage, fmt.Sprintf("a connection carries at most %d channels", maxChannels))
		}
	}
}

func configure(ctx context.Context, key ssh.Signer, visit *manager.Visit) *ssh.ServerConfig {
	config := &ssh.ServerConfig{ServerVersion: version, NoClientAuth: true}
	config.NoClientAuthCallback = func(client ssh.ConnMetadata) (*ssh.Permissions, error) {
		if err := visit.Enter(ctx, client.User()); err != nil {
			return nil, &ssh.BannerError{Err: err, Message: describe(err)}
		}
		return nil, nil
	}
	// Clients prefer ChaCha20 if it is offered, and Go's is several times slower than these.
	config.Ciphers = []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherAES128CTR, ssh.CipherAES256CTR}
	config.AddHostKey(key)
	return config
}

func (c *connection) open(channel ssh.NewChannel) {
	switch kind := channel.ChannelType(); kind {
	case "session":
		c.serveSession(channel)
	case "direct-tcpip", "direct-streamlocal@openssh.com":
		c.dial(channel)
	default:
		_ = channel.Reject(ssh.UnknownChannelType, fmt.Sprintf("there are no channels of the type %.60q", kind))
	}
}

var errUnsupported = errors.New("the request is not supported")

// describe words a failure as the lull command would.
func describe(err error) string {
	failure := api.AsError(err)
	text := "lull: " + plain(failure.Message) + "\r\n"
	if failure.Hint != "" {
		text += "next: " + plain(failure.Hint) + "\r\n"
	}
	return text
}

// plain makes text that may be the guest's safe to show.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
