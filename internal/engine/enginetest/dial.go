package enginetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"syscall"

	"lull/internal/link"
	"lull/internal/testkit"
)

// listen has Python listen as the variable l, in place of any earlier listener.
func (c *command) listen(addr string, port int) {
	c.Helper()
	c.expect(fmt.Sprintf("l = socket.create_server((%q, %d), family=socket.AF_INET6 if ':' in %[1]q else socket.AF_INET)", addr, port), "None")
}

// dial connects to Python's listener, which accepts as the variable c.
func (c *command) dial(host string, port int) *link.Tunnel {
	c.Helper()
	tunnel, err := c.session.Dial(c.ctx, link.Dial{Host: host, Port: port})
	c.ok(err)
	c.expect("c = l.accept()[0]", "None")
	return tunnel
}

func (s *Sandbox) refusesDial(d link.Dial, want syscall.Errno) {
	s.Helper()
	_, err := s.session.Dial(s.ctx, d)
	refusal, _ := errors.AsType[link.RefusedError](err)
	testkit.Equal(s, refusal.Errno, want)
}

var dialCases = map[string]func(*Sandbox){
	"a dial finds the server whichever address it bound": func(s *Sandbox) {
		s.Boot()
		s.Sh(`echo 127.0.0.9 listed >> /etc/hosts; printf '#!/bin/sh\n[ $2 = asked ] && echo 127.0.0.9 STREAM\n' > /usr/local/bin/getent; chmod +x /usr/local/bin/getent`)
		p := s.python()
		for i, addr := range []string{"127.0.0.1", "0.0.0.0", "::1", "::", "127.0.1.1", "127.0.0.9"} {
			p.listen(addr, 8000+i)
			for _, host := range []string{"", "localhost", s.Spec.Hostname} {
				s.ok(p.dial(host, 8000+i).Close())
				p.expect("c.recv(1)", "b''")
			}
		}
		for _, host := range []string{"127.0.0.9", "listed", "asked"} {
			p.dial(host, 8005)
		}
		s.refusesDial(link.Dial{Port: 9}, syscall.ECONNREFUSED)
		s.refusesDial(link.Dial{Host: "127.0.0.1", Port: 8005}, syscall.ECONNREFUSED)
		s.refusesDial(link.Dial{Host: "unknown", Port: 8005}, syscall.EHOSTUNREACH)
		s.refusesDial(link.Dial{Port: 1<<16 + 8005}, syscall.EINVAL)
	},
	"a tunnel closes one way at a time, and lasts through a wake": func(s *Sandbox) {
		s.Boot()
		p := s.python()
		p.listen("127.0.0.1", 8000)
		hostFirst := p.dial("", 8000)
		testkit.Must(hostFirst.Write([]byte("asked")))
		s.ok(hostFirst.CloseWrite())
		s.Hibernate()
		s.Wake()
		p.expect("c.makefile().read(), c.send(b'answered'), c.close()", "('asked', 8, None)")
		testkit.Equal(s, string(testkit.Must(io.ReadAll(hostFirst))), "answered")

		guestFirst := p.dial("", 8000)
		p.expect("c.send(b'told'), c.shutdown(socket.SHUT_WR)", "(4, None)")
		testkit.Equal(s, string(testkit.Must(io.ReadAll(guestFirst))), "told")
		testkit.Must(guestFirst.Write([]byte("heard")))
		s.ok(guestFirst.Close())
		p.expect("c.makefile().read()", "'heard'")

		reset := p.dial("", 8000)
		p.expect("c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0])) or c.close()", "None")
		_, err := io.ReadAll(reset)
		refusal, _ := errors.AsType[link.RefusedError](err)
		testkit.Equal(s, refusal.Errno, syscall.ECONNRESET)
	},
	"a tunnel carries bulk data whole across a wake": func(s *Sandbox) {
		s.Boot()
		p := s.python("import subprocess")
		p.listen("127.0.0.1", 8000)
		tunnel, sent := p.dial("", 8000), make([]byte, 32<<20)
		p.expect("cat = subprocess.Popen('cat', stdin=c, stdout=c); c.close()", "None")
		testkit.Must(rand.Read(sent))
		go func() {
			_, _ = tunnel.Write(sent)
			_ = tunnel.CloseWrite()
		}()
		var got bytes.Buffer
		testkit.Must(io.CopyN(&got, tunnel, 8<<20))
		s.Hibernate()
		s.Wake()
		testkit.Must(io.Copy(&got, tunnel))
		testkit.Equal(s, bytes.Equal(got.Bytes(), sent), true)
	},
}
