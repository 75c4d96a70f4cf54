package gateway

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"

	"lull/api"
	"lull/internal/ether"
	. "lull/internal/testkit"
)

func TestANameThatIsNotAllowedIsNeverAskedAbout(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkStandard, "*.a.test")
	g.name("b.test", site)
	_, err := g.lookUp("b.test")
	Equal(t, isNotFound(err), true)
	_, err = g.resolver.LookupTXT(g.ctx, "stolen.b.test.")
	Equal(t, isNotFound(err), true)
	_, err = g.dial("tcp", site+":443")
	Contains(t, fmt.Sprint(err), "refused")
	asked, dialed := g.seen()
	Equal(t, asked+dialed, "")
	g.logged("Name:b.test", "Rule:b.test ", "Rule:"+site+":443")

	_, err = g.lookUp("missing.a.test")
	Equal(t, isNotFound(err), true)
	// An answer too large for a packet comes over TCP.
	Equal(t, Must(g.resolver.LookupTXT(g.ctx, "X.a.test."))[0], strings.Repeat("x.a.test", 200))
}

func TestOnlyAJudgedAddressIsDialed(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	for i, addr := range []string{"127.0.0.1", "169.254.169.254", "10.0.0.1", ownAddress, "::1", "::ffff:192.168.0.1", "0.0.0.0"} {
		g.name(fmt.Sprint("n", i, ".test"), addr)
		_, err := g.dial("tcp", fmt.Sprint("n", i, ".test:80"))
		Contains(t, fmt.Sprint(err), "refused")
	}
	for _, addr := range []string{"169.254.169.254", "10.0.0.1", ownAddress, ether.Gateway.String(), hostAddress.String(), "198.19.200.200"} {
		_, err := g.dial("tcp", addr+":80")
		Contains(t, fmt.Sprint(err), "refused")
		udp := Must(g.dial("udp", addr+":80"))
		Must(udp.Write([]byte("x")))
	}
	g.name("mixed.test", "127.0.0.1", "2001:db8::1", "10.0.0.1", site)
	g.serve(site+":80", echo)
	roundTrip(t, Must(g.dial("tcp", "mixed.test:80")), "hello")
	_, dialed := g.seen()
	Equal(t, dialed, "[2001:db8::1]:80 "+site+":80")
	g.logged("Rule:127.0.0.1:80", "Rule:169.254.169.254:80", "Rule:n2.test:80", "Rule:"+ownAddress+":80", "Rule:host:80")

	g.change(api.NetworkChange{Allow: []string{"host:80"}})
	g.serve("127.0.0.1:80", echo)
	roundTrip(t, Must(g.dial("tcp", api.HostName+":80")), "hello")
}

func TestBytesHalfClosesAndResetsPass(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	g.serve(site+":7", echo)
	for _, size := range []int64{0, 1, ether.MTU, 40 << 20} {
		conn, sent, got := Must(g.dial("tcp", site+":7")), sha256.New(), sha256.New()
		written := make(chan error)
		go func() {
			_, err := io.Copy(conn, io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{1}), size), sent))
			_ = conn.(*gonet.TCPConn).CloseWrite()
			written <- err
		}()
		Equal(t, Must(io.Copy(got, conn)), size)
		OK(t, <-written)
		Equal(t, bytes.Equal(got.Sum(nil), sent.Sum(nil)), true)
	}
	g.serve(site+":8", func(conn *net.TCPConn) {
		_, _ = conn.Write([]byte("the server speaks first"))
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	conn := Must(g.dial("tcp", site+":8"))
	Must(conn.Read(make([]byte, 1)))
	Must(conn.Write([]byte("x")))
	wasReset(t, conn)
	_, err := g.dial("tcp", site+":9")
	Contains(t, fmt.Sprint(err), "refused")
	eventually(t, "nothing is held", func() bool { return g.network.outbound.used.Load() == 0 && g.network.wide.used.Load() == 0 })
}

func TestUDP(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkNone, "a.test")
	g.name("a.test", site)
	server := Must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer func() { _ = server.Close() }()
	g.place(site+":123", server.LocalAddr())
	go func() {
		for buf := make([]byte, 65536); ; {
			n, from, err := server.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = server.WriteTo(buf[:n], from)
		}
	}()
	conn := Must(g.dial("udp", "a.test:123"))
	roundTrip(t, conn, "first")
	roundTrip(t, conn, strings.Repeat("large", 10000))
	Must(Must(g.dial("udp", "a.test:443")).Write([]byte("x")))
	g.change(api.NetworkChange{Deny: []string{"*:123"}})
	eventually(t, "the flows end", func() bool { return g.network.outbound.used.Load() == 0 })
	_, dialed := g.seen()
	Equal(t, dialed, site+":123")
}

func TestAChangeEndsWhatItRefusesAndNothingElse(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkNone, "*.test")
	g.name("a.test", site)
	g.name("b.test", site)
	g.serve(site+":7", echo)
	a, b := Must(g.dial("tcp", "a.test:7")), Must(g.dial("tcp", "b.test:7"))
	roundTrip(t, a, "a")
	g.change(api.NetworkChange{Deny: []string{"a.test"}})
	wasReset(t, a)
	roundTrip(t, b, "b")

	g.network.Cut(true)
	wasReset(t, b)
	_, err := g.lookUp("b.test")
	Equal(t, isNotFound(err), true)
	g.network.Cut(false)
	roundTrip(t, Must(g.dial("tcp", "b.test:7")), "b")
}

func TestAnotherSiteAtAnAllowedAddressIsRefused(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkStandard, "a.test", "b.test")
	g.name("a.test", site)
	g.web(site, "a.test", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) })
	hello := func(address, name string) error {
		return tls.Client(Must(g.dial("tcp", address)), &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	}
	OK(t, hello("a.test:443", "a.test"))
	OK(t, hello("a.test:443", "b.test"))
	Contains(t, fmt.Sprint(hello("a.test:443", "c.test")), "reset")
	Contains(t, fmt.Sprint(hello("a.test:443", "github.com")), "reset")
	c := g.client(false)
	Equal(t, fetch(c, "GET http://a.test/", ""), "200 a.test")
	Contains(t, fetch(c, "GET http://a.test/", "", "Host: c.test"), "421")
	g.serve(site+":8080", echo)
	roundTrip(t, Must(g.dial("tcp", "a.test:8080")), "GET / HTTP/1.1\r\nHost: a.test:8080\r\n\r\n")
	Contains(t, fetch(c, "GET http://a.test:8080/", "", "Host: C.test:80"), "reset")
	g.logged("Name:c.test", "asked for at a.test")

	g.config.Policy.Mode = api.NetworkOpen
	g.change(api.NetworkChange{Deny: []string{"c.test"}})
	OK(t, hello(site+":443", "d.test"))
	Contains(t, fmt.Sprint(hello(site+":443", "c.test")), "reset")
}

func FuzzClaimedNames(f *testing.F) {
	f.Add([]byte("GET http://a.test/ HTTP/1.1\r\nhost : b.test\r\n"), []byte("\r\n"))
	f.Add([]byte("\x16\x03\x01\x00\x05"), []byte("\x01\x00\x00\x01x"))
	f.Fuzz(func(t *testing.T, first, rest []byte) {
		if len(first) > 0 {
			names, _ := claimedNames(first, bytes.NewReader(rest))
			for _, name := range names {
				Equal(t, name, strings.ToLower(name))
			}
		}
	})
}

func TestTheUpstreamProxyIsUsed(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	g.proxy = &url.URL{Scheme: "http", Host: "10.3.3.3:80", User: url.UserPassword("me", "word")}
	g.web(site, "far.test", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "far") })
	g.web("10.3.3.3", "proxy.test", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6d29yZA==" || r.Method == http.MethodConnect && r.Host != "far.test:443" {
			w.WriteHeader(http.StatusForbidden)
		} else if r.Method != http.MethodConnect {
			_, _ = io.WriteString(w, "by proxy "+r.RequestURI)
		} else {
			server := Must(g.internet.dial(g.ctx, "tcp", site+":443"))
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, conn) }()
			_, _ = io.Copy(conn, server)
		}
	})
	// Only the proxy knows this name.
	Equal(t, fetch(g.client(true), "GET https://far.test/", ""), "200 far")
	Equal(t, fetch(g.client(false), "GET http://far.test/x", "", "Host: far.test:22"), "200 by proxy http://far.test/x")
	Contains(t, fetch(g.client(false), "GET http://far.test/", "", "Host: 10.0.0.1"), "421")
	Contains(t, fetch(g.client(false), "GET https://other.test/", ""), "refused")
	g.logged("the upstream proxy: 403 Forbidden")
	g.seen()
	g.name("inside.test", site, "10.0.0.1")
	Contains(t, fetch(g.client(false), "GET https://inside.test/", ""), "refused")
	_, dialed := g.seen()
	Equal(t, dialed, "")

	g.place("proxy.test:443", Must(net.ResolveTCPAddr("tcp", g.servers["10.3.3.3:443"])))
	g.proxy = &url.URL{Scheme: "https", Host: "proxy.test", User: g.proxy.User}
	Equal(t, fetch(g.client(true), "GET https://far.test/", ""), "200 far")
	Equal(t, fetch(g.client(false), "GET http://far.test/x", ""), "200 by proxy http://far.test/x")

	g.serve("10.3.3.3:1080", func(conn *net.TCPConn) {
		const greeting, request = "\x05\x01\x00", "\x05\x01\x00\x03\x08far.test\x00\x07"
		for _, step := range [][2]string{{greeting, "\x05\x00"}, {request, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"}} {
			if got, _ := io.ReadAll(io.LimitReader(conn, int64(len(step[0])))); string(got) != step[0] {
				return
			}
			_, _ = io.WriteString(conn, step[1])
		}
		echo(conn)
	})
	g.proxy = &url.URL{Scheme: "socks5", Host: "10.3.3.3"}
	roundTrip(t, Must(g.dial("tcp", "far.test:7")), "by SOCKS")
}

func TestConnectionsOutlastAMachine(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	g.name("a.test", site)
	servers := make(chan *net.TCPConn)
	g.serve(site+":7", func(conn *net.TCPConn) {
		servers <- conn
		<-g.ctx.Done()
	})
	addr := netip.AddrPortFrom(Must(g.lookUp("a.test")), 7)
	out, server := Must(g.connect("tcp", addr)), <-servers
	listener := Must(gonet.ListenTCP(g.stack, tcpip.FullAddress{Port: 80}, ipv4.ProtocolNumber))
	in, served := Must(g.network.DialGuest(g.ctx, 80)), Must(listener.Accept())

	g.network.Unplug()
	Must(server.Write([]byte("late")))
	go func() { _, _ = in.Write([]byte("wake")) }()
	<-g.wakes
	g.plug()
	for _, conn := range []net.Conn{out, served} {
		Must(io.ReadFull(conn, make([]byte, 4)))
	}
	Equal(t, len(g.wakes), 0)
	probe := func() {
		Equal(t, g.network.Unsure(), true)
		g.network.Probe(netip.MustParseAddrPort(out.LocalAddr().String()), addr)
	}
	probe()
	Must(out.Write([]byte("x")))
	Must(server.Read(make([]byte, 1)))

	// The guest answers one probe in half a second.
	time.Sleep(600 * time.Millisecond)
	g.newHost()
	probe()
	wasReset(t, out)
	// The new host knows what the address stands for.
	Must(g.connect("tcp", addr))
	<-servers
}
