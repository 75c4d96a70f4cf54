package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"lull/api"
	"lull/internal/ether"
	"lull/internal/idle"
	"lull/internal/policy"
	. "lull/internal/testkit"
)

// internet stands for all outside. It dials nothing but its own servers, on the loopback.
type internet struct {
	*testing.T
	net.Resolver
	gateway *Gateway
	// certifier signs its servers' certificates, and the host trusts it.
	certifier *Gateway

	mu            sync.Mutex
	names         map[string][]string
	servers       map[string]string
	asked, dialed []string
	proxy         *url.URL
}

const (
	site       = "198.51.100.1"
	ownAddress = "198.51.100.200"
)

func poolOf(g *Gateway) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(Must(g.Authority()))
	return pool
}

func newInternet(t *testing.T) *internet {
	i := &internet{T: t, names: map[string][]string{}, servers: map[string]string{}, certifier: New(filepath.Join(t.TempDir(), "ca"), Outside{})}
	i.Resolver = net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ENETUNREACH }}
	i.gateway = New(filepath.Join(t.TempDir(), "ca"), Outside{
		Resolver: i, Dial: i.dial, Roots: func() *x509.CertPool { return poolOf(i.certifier) },
		Own:   func(addr netip.Addr) bool { return addr.String() == ownAddress },
		Proxy: func(*url.URL) (*url.URL, error) { return i.proxy, nil },
	})
	return i
}

func (i *internet) name(name string, addrs ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.names[name] = addrs
}

func (i *internet) LookupNetIP(_ context.Context, _, name string) (addrs []netip.Addr, _ error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.asked = append(i.asked, name)
	for _, addr := range i.names[name] {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	return addrs, nil
}

func (*internet) LookupTXT(_ context.Context, name string) ([]string, error) {
	return []string{strings.Repeat(name, 200)}, nil
}

func (i *internet) dial(ctx context.Context, network, address string) (net.Conn, error) {
	i.mu.Lock()
	i.dialed = append(i.dialed, address)
	real := i.servers[address]
	i.mu.Unlock()
	if real == "" {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, network, real)
}

// seen returns the names that were looked up and the addresses that were dialed, and forgets them.
func (i *internet) seen() (asked, dialed string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	asked, dialed = strings.Join(i.asked, " "), strings.Join(i.dialed, " ")
	i.asked, i.dialed = nil, nil
	return asked, dialed
}

func (i *internet) place(address string, real net.Addr) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.servers[address] = real.String()
}

func (i *internet) serve(address string, handle func(*net.TCPConn)) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	i.Cleanup(func() { _ = listener.Close() })
	i.place(address, listener.Addr())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer func() { _ = conn.Close() }()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{conn}, conn) }

// web serves HTTP at port 80 of an address and HTTPS at 443, with a certificate for certified.
func (i *internet) web(address, certified string, handler http.HandlerFunc) {
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, silence
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{*Must(i.certifier.authority.certify(certified))}, NextProtos: []string{"h2", "http/1.1"}}
	secure.StartTLS()
	i.Cleanup(func() { _, _ = plain.Config.Close(), secure.Config.Close() })
	i.place(address+":80", plain.Listener.Addr())
	i.place(address+":443", secure.Listener.Addr())
}

// guest is a sandbox's side of an Ethernet.
type guest struct {
	*internet
	ctx      context.Context
	dir      string
	network  *Network
	config   Config
	stack    *stack.Stack
	socket   *os.File // the gateway's end
	resolver *net.Resolver
	wakes    chan struct{}
}

func (i *internet) newGuest(mode api.NetworkMode, allow ...string) *guest {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	g := &guest{internet: i, ctx: ctx, dir: i.TempDir(), wakes: make(chan struct{}, 100), stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4},
	})}
	ends := Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0))
	card := &ether.Card{Own: ether.GuestMAC, Peer: ether.GatewayMAC}
	cable := Must(ether.NewCable(os.NewFile(uintptr(ends[0]), "guest"), checking(i, card.Deliver)))
	card.Plug(cable)
	ether.RetryOften(g.stack)
	_ = g.stack.CreateNIC(nic, card)
	_ = g.stack.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: ether.Address(ether.Guest).WithPrefix()}, stack.AddressProperties{})
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	cable.Release()
	g.socket = os.NewFile(uintptr(ends[1]), "gateway")
	g.resolver = &net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		return g.connect(network, resolverAddress)
	}}
	g.config = Config{Sandbox: "box", Policy: policy.Policy{Rules: policy.Rules{Mode: mode}}}
	g.newHost()
	g.change(api.NetworkChange{Allow: allow})
	i.Cleanup(func() {
		cancel()
		g.network.Log.Close()
		g.network.Reset()
		g.network.Unplug()
		cable.Close()
		g.stack.Destroy()
	})
	return g
}

// newHost replaces the network with one that knows only what is in its files.
func (g *guest) newHost() {
	if g.network != nil {
		g.network.Unplug()
		g.network.Reset()
	}
	g.network = g.gateway.NewNetwork(g.dir, func() { g.wakes <- struct{}{} }, idle.NewTracker(nil))
	g.network.Configure(g.config)
	g.plug()
}

func (g *guest) plug() {
	OK(g, g.network.Plug(os.NewFile(uintptr(Must(unix.Dup(int(g.socket.Fd())))), "gateway"), true))
	g.network.Thaw()
}

func (g *guest) change(req api.NetworkChange) {
	g.config.Policy.Rules = Must(g.config.Policy.With(Must(policy.ParseChange(req))))
	g.network.Configure(g.config)
}

func (g *guest) connect(network string, to netip.AddrPort) (conn net.Conn, err error) {
	full := tcpip.FullAddress{Addr: ether.Address(to.Addr()), Port: to.Port()}
	if network == "udp" {
		conn, err = gonet.DialUDP(g.stack, nil, &full, ipv4.ProtocolNumber)
	} else {
		conn, err = gonet.DialContextTCP(g.ctx, g.stack, full, ipv4.ProtocolNumber)
	}
	if err != nil {
		return nil, err
	}
	deadline, _ := g.ctx.Deadline()
	return conn, conn.SetDeadline(deadline)
}

func (g *guest) lookUp(name string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr, nil
	}
	addrs, err := g.resolver.LookupNetIP(g.ctx, "ip4", name+".")
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

func (g *guest) dial(network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	addr, err := g.lookUp(host)
	if err != nil {
		return nil, err
	}
	return g.connect(network, netip.MustParseAddrPort(addr.String()+":"+port))
}

// client trusts the gateway and the internet alike, as a guest does.
func (g *guest) client(http2 bool) *http.Client {
	roots := poolOf(g.gateway)
	roots.AppendCertsFromPEM(Must(g.certifier.Authority()))
	return &http.Client{Transport: &http.Transport{
		DialContext:     func(_ context.Context, network, address string) (net.Conn, error) { return g.dial(network, address) },
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2,
	}}
}

// fetch takes "METHOD URL" and headers, and returns the status and the body.
func fetch(client *http.Client, line, body string, headers ...string) string {
	method, address, _ := strings.Cut(line, " ")
	req := Must(http.NewRequest(method, address, strings.NewReader(body)))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Add(name, value)
		}
	}
	res, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	text, err := io.ReadAll(res.Body)
	if err = errors.Join(err, res.Body.Close()); err != nil {
		return err.Error()
	}
	return fmt.Sprint(res.StatusCode, " ", strings.TrimSpace(string(text)))
}

func (g *guest) verdicts() (all []api.Verdict) {
	OK(g, g.network.Log.Read(g.ctx, false, func(verdicts []api.Verdict) error {
		all = verdicts
		return nil
	}))
	return all
}

func (g *guest) logged(parts ...string) {
	g.Helper()
	Contains(g, fmt.Sprintf("%+v", g.verdicts()), parts...)
}

func roundTrip(t testing.TB, conn io.ReadWriter, text string) {
	t.Helper()
	Must(io.WriteString(conn, text))
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	OK(t, err)
	Equal(t, string(got), text)
}

func wasReset(t testing.TB, conn io.Reader) {
	t.Helper()
	_, err := io.Copy(io.Discard, conn)
	Contains(t, fmt.Sprint(err), "reset")
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}
