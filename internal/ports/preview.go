package ports

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"lull/api"
	"lull/internal/splice"
)

// PreviewURL returns the address of a sandbox's port, with previews served at port.
func PreviewURL(sandbox string, guestPort, port int) string {
	return strings.TrimSuffix(fmt.Sprintf("http://%d-%s.localhost:%d", guestPort, sandbox, port), ":80")
}

// parsePreview reads PORT-NAME.localhost. A page from another site cannot have such a host, so
// it cannot read a preview by pointing its own name at the loopback.
func parsePreview(host string) (sandbox string, port uint16, ok bool) {
	host, _, _ = strings.Cut(strings.ToLower(host), ":")
	label, isLocal := strings.CutSuffix(strings.TrimSuffix(host, "."), ".localhost")
	number, sandbox, _ := strings.Cut(label, "-")
	parsed, err := strconv.ParseUint(number, 10, 16)
	return sandbox, uint16(parsed), isLocal && err == nil && sandbox != "" && !strings.Contains(sandbox, ".")
}

var silence = log.New(io.Discard, "", 0)

// ServePreviews listens on the loopback, as Listen does, until stop is called. find returns
// the forward that a preview's name stands for.
func ServePreviews(port uint16, find func(sandbox string, port uint16) (*Forward, error)) (chosen uint16, stop func(), err error) {
	listener, port, err := Listen(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if err != nil {
		return 0, nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute, ErrorLog: silence}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sandbox, port, ok := parsePreview(r.Host); !ok {
			complain(w, http.StatusNotFound, api.Errorf(api.CodeNotFound, "a preview is at PORT-NAME.localhost").WithHint("lull port ls NAME"))
		} else if f, err := find(sandbox, port); err != nil {
			complain(w, http.StatusNotFound, err)
		} else {
			f.preview(w, r)
		}
	})
	go func() { _ = server.Serve(listener) }()
	// Browsers try this address first, where there is one.
	if listener, _, err := Listen(netip.AddrPortFrom(netip.IPv6Loopback(), port)); err == nil {
		go func() { _ = server.Serve(listener) }()
	}
	return port, func() { _, _ = listener.Close(), server.Close() }, nil
}

func complain(w http.ResponseWriter, status int, err error) {
	e := api.AsError(err)
	if e.Hint != "" {
		e.Message += "\nnext: " + e.Hint
	}
	http.Error(w, "lull: "+e.Message, status)
}

func (f *Forward) preview(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(f.life, cancel)()
	_ = http.NewResponseController(w).EnableFullDuplex()
	// A nil header is one that the server does not add.
	w.Header()["Content-Type"] = nil
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "guest", p.In.URL.RawQuery
			p.SetXForwarded()
		},
		Transport: f.transport(), FlushInterval: -1, BufferPool: splice.Buffers, ErrorLog: silence,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { complain(w, http.StatusBadGateway, err) },
	}).ServeHTTP(w, r.WithContext(ctx))
}

func (f *Forward) newTransport() *http.Transport {
	t := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20}
	t.DialContext = func(context.Context, string, string) (net.Conn, error) {
		release := f.guest.Admit()
		if release == nil {
			return nil, errors.New("the sandbox has too many connections")
		}
		server, err := f.guest.Dial(f.life, f.port)
		if err != nil {
			release()
			return nil, err
		}
		return previewConn{server, release}, nil
	}
	context.AfterFunc(f.life, t.CloseIdleConnections)
	return t
}

// previewConn is as much of a net.Conn as an http.Transport uses.
type previewConn struct {
	io.ReadWriteCloser
	release func()
}

func (c previewConn) Close() error {
	c.release()
	return c.ReadWriteCloser.Close()
}

func (previewConn) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (previewConn) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (previewConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (previewConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (previewConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
