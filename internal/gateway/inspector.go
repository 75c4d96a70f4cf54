package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
)

// inspector is the HTTP server for the connections whose requests the gateway must read: to
// hold a host to reading, or to put a secret in. All others pass as bytes.
type inspector struct {
	tls   *tls.Config
	conns chan net.Conn
}

// inspected is one such connection.
type inspected struct {
	*Conn
	route *route
	// first has been read from Conn already.
	first []byte

	upstream  sync.Once
	transport *http.Transport
}

type inspectedKey struct{}

// streamWindow is how much HTTP/2 holds of one request's or response's body.
const streamWindow = 1 << 20

var silence = log.New(io.Discard, "", 0)

func (g *Gateway) newInspector() *inspector {
	i := &inspector{conns: make(chan net.Conn), tls: &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.authority.certify(hello.Conn.(*inspected).route.host())
		},
		// The link loses nothing, so small first records only cost time.
		DynamicRecordSizingDisabled: true,
	}}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(inspectedKey{}).(*inspected).serve(w, r)
		}),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			c := conn.(*inspected)
			return context.WithValue(c.closing, inspectedKey{}, c)
		},
		HTTP2:          &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReceiveBufferPerConnection: streamWindow, MaxReadFrameSize: 64 << 10},
		MaxHeaderBytes: maxOpening, ErrorLog: silence, DisableGeneralOptionsHandler: true,
	}
	go func() { _ = server.Serve(i) }()
	return i
}

func (i *inspector) Accept() (net.Conn, error) { return <-i.conns, nil }
func (*inspector) Close() error                { return nil }
func (*inspector) Addr() net.Addr              { return new(net.TCPAddr) }

// inspect serves a connection as HTTP, over TLS if that is how the guest begins.
func (n *Network) inspect(conn *Conn, r *route) {
	c, i := &inspected{Conn: conn, route: r, first: make([]byte, 1)}, n.gateway.inspector()
	conn.exchange.OnlyTraffic()
	if _, err := io.ReadFull(conn, c.first); err != nil {
		_ = conn.Close()
		return
	} else if c.first[0] != tlsHandshake {
		i.conns <- c
		return
	}
	secure := tls.Server(c, i.tls)
	if err := secure.Handshake(); err != nil {
		if c.flow.Err() == nil {
			n.Log.add(r.entry(r.verdict, untrusted{err}))
		}
		_ = conn.Close()
		return
	}
	i.conns <- secure
}

// untrusted explains a handshake that the guest gave up.
type untrusted struct{ error }

func (e untrusted) Error() string {
	return "TLS with the program failed (" + brief(e.error) + "); it must trust the sandbox's own CA certificates"
}

func (c *inspected) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}
