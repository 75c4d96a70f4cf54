package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"lull/internal/policy"
)

// claimChecked is a connection whose first bytes are held back until the site that they name
// is judged. One address may serve many sites, and a rule is about one.
type claimChecked struct {
	*Conn
	route   *route
	checked bool
	held    []byte
}

var errClaim = errors.New("the connection is for a site that is not allowed")

func (c *claimChecked) Read(p []byte) (n int, err error) {
	if !c.checked {
		c.checked = true
		if n, err = c.Conn.Read(p); n == 0 {
			return 0, err
		}
		if c.held, err = c.check(p[:n]); err != nil {
			return 0, err
		}
	}
	if len(c.held) == 0 {
		return c.Conn.Read(p)
	}
	n = copy(p, c.held)
	c.held = c.held[n:]
	return n, nil
}

// maxOpening bounds a TLS hello, or an HTTP request's headers.
const maxOpening = 64 << 10

// check returns all that it has read.
func (c *claimChecked) check(first []byte) ([]byte, error) {
	read := bytes.NewBuffer(bytes.Clone(first))
	names, err := claimedNames(first, io.TeeReader(io.LimitReader(c.Conn, maxOpening), read))
	n, r := c.network, c.route
	if err != nil && !r.verdict.Broad {
		n.Log.add(r.entry(policy.Verdict{Reason: "its TLS hello or HTTP headers cannot be read"}, nil))
		return nil, errClaim
	}
	for _, name := range names {
		if _, err := netip.ParseAddr(name); name == r.name || err == nil || !policy.ValidName(name) && r.verdict.Broad {
			continue
		}
		v := policy.Verdict{Reason: "not a name"}
		if policy.ValidName(name) {
			v = n.config.Load().Policy.Claim(r.verdict, name, r.port)
		}
		if v.Access != policy.Full {
			entry := r.entry(v, nil)
			entry.Name, entry.Reason = name[:min(len(name), 253)], v.Reason+", and asked for at "+r.host()
			n.Log.add(entry)
			return nil, errClaim
		}
	}
	return read.Bytes(), nil
}

const tlsHandshake = 0x16

var requestLine = regexp.MustCompile(`^[\r\n]*[A-Z-]+ (?:https?://([^/ ]*))?[^ \r\n]* HTTP/1\.\d\r?\n`)

// claimedNames returns the sites that a connection's opening names, reading on only if first is
// the start of a TLS hello or holds an HTTP request's line. Other protocols name none.
func claimedNames(first []byte, rest io.Reader) (names []string, err error) {
	whole := io.MultiReader(bytes.NewReader(first), rest)
	if first[0] == tlsHandshake && (len(first) == 1 || first[1] == 3) {
		errEnough := errors.New("enough")
		err = tls.Server(readOnlyConn{reader: whole}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName != "" {
				names = []string{hostOf(hello.ServerName)}
			}
			return nil, errEnough
		}}).Handshake()
		if errors.Is(err, errEnough) {
			err = nil
		}
		return names, err
	}
	line := requestLine.FindSubmatch(first)
	if line == nil {
		return nil, nil
	} else if line[1] != nil {
		names = []string{hostOf(string(line[1]))}
	}
	lines := bufio.NewReaderSize(whole, 512)
	for _, _ = lines.Discard(len(line[0])); ; {
		header, err := lines.ReadString('\n')
		if key, value, _ := strings.Cut(header, ":"); strings.EqualFold(strings.TrimSpace(key), "host") {
			names = append(names, hostOf(strings.TrimSpace(value)))
		}
		if err != nil || header == "\r\n" || header == "\n" {
			return names, err
		}
	}
}

// hostOf returns the name in HOST[:PORT], as rules spell it.
func hostOf(authority string) string {
	if host, _, err := net.SplitHostPort(authority); err == nil {
		authority = host
	}
	return strings.TrimSuffix(strings.ToLower(authority), ".")
}

// readOnlyConn lets crypto/tls read a hello, and answer nobody.
type readOnlyConn struct {
	net.Conn
	reader io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (readOnlyConn) Write(p []byte) (int, error)  { return len(p), nil }
