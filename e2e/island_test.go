package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"lull/client"
	. "lull/internal/testkit"
)

// The addresses of an island: its host has the first two, and the outside has the others.
const (
	hostPublic  = "198.51.100.1"
	hostPrivate = "10.9.0.1"
	farPublic   = "198.51.100.10"
	farPrivate  = "10.9.0.10"
)

// island is a world whose host is in a network namespace, joined to one more that has its
// resolver and its mock servers. Nothing else can be reached from either.
type island struct {
	*world
	hostNet, farNet int // the processes that hold the namespaces
	authority       tls.Certificate

	mu    sync.Mutex
	names map[string]string
	asked []string
}

func (w *world) holdNamespaces() int {
	holder := exec.Command("sh", "-c", "ip link set lo up && echo && exec sleep infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	output := Must(holder.StdoutPipe())
	OK(w, holder.Start())
	w.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })
	Must(bufio.NewReader(output).ReadString('\n'))
	return holder.Process.Pid
}

// newIsland has a store, and a host that env is set for. prepare runs first, in the user's home.
func newIsland(t *testing.T, prepare string, env ...string) *island {
	needRoot(t)
	_, err := exec.LookPath("ip")
	Need(t, err == nil, "ip, from iproute2")
	// The namespaces must outlast the world's own clearing up.
	early := &world{T: t}
	i := &island{hostNet: early.holdNamespaces(), farNet: early.holdNamespaces(), world: emptyWorld(t), names: map[string]string{}}
	i.authority = i.certify(nil, "Test authority")
	OK(t, os.WriteFile(filepath.Join(i.dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.authority.Certificate[0]}), 0o644))
	i.onHost(fmt.Sprintf(`host() { nsenter -t %[1]d -n -m "$@"; }; far() { nsenter -t %[2]d -n "$@"; }
		host ip link add wire type veth peer wire netns %[2]d
		for a in %[3]s %[4]s; do host ip addr add $a/24 dev wire; done; host ip link set wire up
		for a in %[5]s %[6]s; do far ip addr add $a/24 dev wire; done; far ip link set wire up
		echo nameserver %[6]s >resolv.conf; host mount --bind $PWD/resolv.conf /etc/resolv.conf
		printf '#!/bin/sh\nexec nsenter -t %[1]d -n -m env -C "$PWD" %[7]s "$@"\n' >lull; chmod +x lull
		%[8]s`, i.hostNet, i.farNet, hostPublic, hostPrivate, farPublic, farPrivate, program, prepare))
	i.program = filepath.Join(i.dir, "lull")
	i.api = client.New(client.Options{Home: i.home, Program: i.program})
	for _, name := range words("HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NPM_CONFIG_REGISTRY") {
		i.env = append(i.env, name+"=", strings.ToLower(name)+"=")
	}
	i.env = append(append(i.env, "SSL_CERT_FILE="+filepath.Join(i.dir, "ca.pem")), env...)
	resolver := within(i.farNet, func() (net.PacketConn, error) { return net.ListenPacket("udp", farPrivate+":53") })
	t.Cleanup(func() { _ = resolver.Close() })
	go i.resolve(resolver)
	i.copyTemplate()
	return i
}

// within makes a socket in the network namespace of a process.
func within[T any](pid int, open func() (T, error)) T {
	made := make(chan T)
	go func() {
		// The thread ends with the goroutine.
		runtime.LockOSThread()
		namespace := Must(os.Open(fmt.Sprint("/proc/", pid, "/ns/net")))
		defer func() { _ = namespace.Close() }()
		Must(0, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
		made <- Must(open())
	}()
	return <-made
}

func (i *island) name(address string, names ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, name := range names {
		i.names[name+"."] = address
	}
}

// questions returns all that the resolver was asked.
func (i *island) questions() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return strings.Join(i.asked, " ")
}

func (i *island) resolve(conn net.PacketConn) {
	for buf := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buf)
		var m dns.Message
		if err != nil || m.Unpack(buf[:n]) != nil {
			return
		}
		q := m.Questions[0]
		i.mu.Lock()
		address := i.names[q.Name.String()]
		i.asked = append(i.asked, q.Name.String())
		i.mu.Unlock()
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		if address == "" {
			m.RCode = dns.RCodeNameError
		} else if q.Type == dns.TypeA {
			m.Answers = []dns.Resource{{Header: dns.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dns.AResource{A: netip.MustParseAddr(address).As4()}}}
		}
		_, _ = conn.WriteTo(Must(m.Pack()), from)
	}
}

// certify makes an authority if there is no parent.
func (i *island) certify(parent *tls.Certificate, name string) tls.Certificate {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true}
	if template.IsCA = parent == nil; template.IsCA {
		parent, template.KeyUsage = &tls.Certificate{Leaf: template, PrivateKey: key}, x509.KeyUsageCertSign
	} else {
		template.DNSNames = []string{name}
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: Must(x509.ParseCertificate(der))}
}

func (i *island) listen(pid int, address string) net.Listener {
	listener := within(pid, func() (net.Listener, error) { return net.Listen("tcp", address) })
	i.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serveWeb serves HTTP and HTTPS outside, on every address and for every name.
func (i *island) serveWeb(handler http.Handler) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return new(i.certify(&i.authority, hello.ServerName)), nil
		},
	}}
	i.Cleanup(func() { _ = server.Close() })
	plain, secure := i.listen(i.farNet, ":80"), i.listen(i.farNet, ":443")
	go func() { _, _ = server.ServeTLS(secure, "", ""), secure.Close() }()
	go func() { _ = (&http.Server{Handler: handler}).Serve(plain) }()
}

func sayHost(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }

// serveEcho answers each connection with its own bytes.
func serveEcho(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
	}
}

// curl returns the body, or curl's exit code: 6 if the name does not resolve, 7 if the connection is refused.
func (w *world) curl(name, args string) string {
	w.Helper()
	return w.sh(name, "curl -s -m 10 "+args+" || echo $?")
}

// lendNode puts the host's Node and npm in a sandbox.
func (w *world) lendNode(name string) {
	w.Helper()
	_, err := exec.LookPath("npm")
	Need(w.T, err == nil, "npm")
	npm := w.onHost(`node=$(node -p process.execPath) npm=$(realpath "$(command -v npm)")
		tar -chf node.tar $node $(ldd $node | grep -o '/[^ ]*') ${npm%/bin/*} $(ls -d /usr/share/nodejs 2>/dev/null) 2>/dev/null; echo $node $npm`)
	w.lull("cp", "node.tar", name+":/tmp")
	w.sh(name, `tar -C / --skip-old-files --keep-directory-symlink -xf /tmp/node.tar; set -- `+npm+`; [ -e /usr/local/bin/node ] || ln -s $1 /usr/local/bin/node; ln -sf $2 /usr/local/bin/npm`)
}
