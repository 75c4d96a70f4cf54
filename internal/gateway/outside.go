package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"lull/internal/policy"
)

// Outside is all that the gateway uses of the host's network.
type Outside struct {
	Resolver Resolver
	// Dial is given a judged address, or the upstream proxy's.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Own reports whether an address is one of the host's.
	Own func(netip.Addr) bool
	// Proxy returns the upstream proxy for a URL, or nil.
	Proxy func(*url.URL) (*url.URL, error)
	Roots func() *x509.CertPool
}

// Resolver is the part of net.Resolver that the gateway uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error)
	LookupTXT(ctx context.Context, name string) ([]string, error)
	LookupMX(ctx context.Context, name string) ([]*net.MX, error)
	LookupNS(ctx context.Context, name string) ([]*net.NS, error)
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// HostNetwork returns the real thing. certificates returns the PEM of the CAs that the host
// trusts, and a name for that set.
func HostNetwork(certificates func() (sum string, pem []byte)) Outside {
	config := httpproxy.FromEnvironment()
	for _, name := range []string{"ALL_PROXY", "all_proxy"} {
		if all := os.Getenv(name); config.HTTPProxy == "" && config.HTTPSProxy == "" {
			config.HTTPProxy, config.HTTPSProxy = all, all
		}
	}
	var (
		mu       sync.Mutex
		own      []netip.Addr
		listedAt time.Time
		rootsSum string
		roots    *x509.CertPool
	)
	return Outside{
		Resolver: net.DefaultResolver, Dial: new(net.Dialer).DialContext, Proxy: config.ProxyFunc(),
		Own: func(addr netip.Addr) bool {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(listedAt) > time.Second {
				if listed, err := ownAddresses(); err == nil {
					own, listedAt = listed, time.Now()
				}
			}
			return own == nil || slices.Contains(own, policy.Canonical(addr))
		},
		Roots: func() *x509.CertPool {
			mu.Lock()
			defer mu.Unlock()
			if sum, pem := certificates(); roots == nil || sum != rootsSum {
				roots, rootsSum = x509.NewCertPool(), sum
				roots.AppendCertsFromPEM(pem)
			}
			return roots
		},
	}
}

func ownAddresses() ([]netip.Addr, error) {
	listed, err := net.InterfaceAddrs()
	own := []netip.Addr{}
	for _, entry := range listed {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter is RFC 8305's wait before another address is tried as well.
	nextAddressAfter = 250 * time.Millisecond
)

// dialAny returns a connection to whichever address answers first.
func (o Outside) dialAny(ctx context.Context, network string, addrs []netip.Addr, port uint16) (net.Conn, error) {
	dial := func(ctx context.Context) (net.Conn, error) {
		return o.Dial(ctx, network, netip.AddrPortFrom(addrs[0], port).String())
	}
	if len(addrs) == 1 {
		return dial(ctx)
	}
	type outcome struct {
		net.Conn
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	try := func(dial func(context.Context) (net.Conn, error)) {
		conn, err := dial(ctx)
		select {
		case outcomes <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	go try(dial)
	rest := sync.OnceFunc(func() {
		go try(func(ctx context.Context) (net.Conn, error) { return o.dialAny(ctx, network, addrs[1:], port) })
	})
	defer time.AfterFunc(nextAddressAfter, rest).Stop()
	var first error
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case got := <-outcomes:
			if got.err == nil {
				return got.Conn, nil
			} else if first != nil {
				return nil, first
			}
			first = got.err
			rest()
		}
	}
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (f dialFunc) Dial(network, address string) (net.Conn, error) {
	return f(context.Background(), network, address)
}

func (f dialFunc) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return f(ctx, network, address)
}

func proxyAddress(via *url.URL) string {
	if via.Port() != "" {
		return via.Host
	}
	return net.JoinHostPort(via.Hostname(), map[string]string{"http": "80", "https": "443"}[via.Scheme])
}

func speaksHTTP(via *url.URL) bool { return via.Scheme == "http" || via.Scheme == "https" }

// tunnel connects to target through an upstream proxy.
func (o Outside) tunnel(ctx context.Context, via *url.URL, target string) (conn net.Conn, err error) {
	if speaksHTTP(via) {
		conn, err = o.connect(ctx, via, target)
	} else {
		conn, err = o.socks(ctx, via, target)
	}
	if err != nil {
		return nil, fmt.Errorf("the upstream proxy: %w", err)
	}
	return conn, nil
}

func (o Outside) socks(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	// The library's own connection cannot be half closed.
	var conn net.Conn
	dialer, err := proxy.FromURL(via, dialFunc(func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		conn, err = o.Dial(ctx, network, address)
		return conn, err
	}))
	if err == nil {
		_, err = dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", target)
	}
	return conn, err
}

func (o Outside) connect(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	raw, err := o.Dial(ctx, "tcp", proxyAddress(via))
	if err != nil {
		return nil, err
	}
	conn, stop := raw, context.AfterFunc(ctx, func() { _ = raw.Close() })
	if via.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: via.Hostname(), RootCAs: o.Roots()})
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	var res *http.Response
	if err = req.Write(conn); err == nil {
		// What follows the answer is the server's, so none of it may be read here.
		res, err = http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{conn}, 64<<10)), req)
	}
	if err == nil && res.StatusCode/100 != 2 {
		err = errors.New(res.Status)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
