package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"time"

	"lull/api"
)

// newTransport returns the way out for one inspected connection. It reaches nothing but the
// connection's route, and speaks TLS and HTTP/2 where the guest does.
func (c *inspected) newTransport(first *http.Request) *http.Transport {
	n, r, outside := c.network, c.route, c.network.gateway.outside
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return n.dial(ctx, r) }
	t := &http.Transport{
		TLSClientConfig: &tls.Config{ClientSessionCache: n.sessions}, TLSHandshakeTimeout: 20 * time.Second,
		ForceAttemptHTTP2: first.ProtoMajor == 2, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow},
		DisableCompression: true, MaxResponseHeaderBytes: 4 * maxOpening, ExpectContinueTimeout: time.Second, IdleConnTimeout: 90 * time.Second,
	}
	if first.TLS == nil && r.via != nil && speaksHTTP(r.via) {
		t.Proxy, dial = http.ProxyURL(r.via), outside.Dial
	}
	if first.TLS != nil || t.Proxy != nil && r.via.Scheme == "https" {
		t.TLSClientConfig.RootCAs = outside.Roots()
	}
	if r.name == api.HostName {
		t.TLSClientConfig.InsecureSkipVerify, t.TLSClientConfig.VerifyConnection = true, verifyLoopback(t.TLSClientConfig.RootCAs)
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		release := n.upstream.take()
		if release == nil {
			return nil, errTooManyConnections
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			release()
			return nil, err
		}
		owned := &ownedConn{Conn: conn, release: release}
		owned.forget = context.AfterFunc(c.closing, func() { _ = owned.close() })
		return owned, nil
	}
	return t
}

// verifyLoopback takes either of the names that a server on the host's loopback may have.
func verifyLoopback(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: api.HostName}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if state.PeerCertificates[0].VerifyHostname(api.HostName) != nil {
			options.DNSName = "localhost"
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}

// ownedConn counts against its sandbox, and ends with the guest's connection.
type ownedConn struct {
	net.Conn
	release func()
	forget  func() bool
}

func (c *ownedConn) close() error {
	c.release()
	return c.Conn.Close()
}

func (c *ownedConn) Close() error {
	c.forget()
	return c.close()
}

// CloseWrite is for a connection that has switched protocols.
func (c *ownedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
