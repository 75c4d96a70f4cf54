package host

import (
	"net"
	"net/http"
	"sync"
	"time"

	"lull/api"
	"lull/internal/home"
	"lull/internal/server"
)

// Look answers the looks that arrive on conn, from the store and the engine's
// facts, and returns when conn closes. It is no host: it takes no lock, adopts no
// machine and changes no record.
func Look(h home.Home, conn net.Conn, ready func()) error {
	p, err := open(h)
	if err != nil {
		return err
	}
	p.manager.Observe()
	closed := make(chan struct{})
	s := &http.Server{
		Handler:           server.New(p.manager, absent{api.HostStatus{Store: string(h), Build: p.build.ID()}}),
		ReadHeaderTimeout: time.Minute,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(closed)
			}
		},
	}
	ready()
	// Serve returns at its second Accept, and the connection is served on.
	_ = s.Serve(&oneConn{conn: conn})
	<-closed
	return p.manager.Store.Close()
}

// absent stands for the host that is not running.
type absent struct{ status api.HostStatus }

func (a absent) Status() api.HostStatus { return a.status }
func (absent) Stop() api.HostStopped    { return api.HostStopped{} }

func (absent) Admit() (func(), error) {
	return nil, api.Errorf(api.CodeUnsupported, "no host is running").WithHint("lull host start")
}

type oneConn struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (*oneConn) Close() error     { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
