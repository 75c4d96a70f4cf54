// Package share serves a host folder to a virtual machine's kernel, over FUSE.
//
// Whatever the guest sends, the server does only what package folder allows, and holds a bounded
// amount. It carries out one request at a time.
package share

import (
	"bytes"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
	"lull/internal/engine/watch"
)

// Options describes what a Server serves. Root is -1 for a guest that has lost its folder.
type Options struct {
	folder.Options
	// Send gives the guest one message, made of parts.
	Send func(parts ...[]byte) error
}

// Server serves one folder to one guest.
type Server struct {
	send    func(parts ...[]byte) error
	inbox   chan func()
	syncing chan struct{} // a place for each fsync under way
	// sending keeps the outbox in order. It comes before mu, which is never held for a send.
	sending sync.Mutex

	mu      sync.Mutex
	changed sync.Cond
	outbox  [][][]byte
	// frozen holds while the guest's programs do not run, and drained while it must be sent nothing.
	frozen, drained bool

	// folder is nil if the guest serves itself. bequest is then what it has yet to be handed.
	folder  *folder.Folder
	bequest []byte

	tree
	handles    map[uint64]*handle
	lastHandle uint64
	guarded    int // handles with a Writer
	cache      cache
	watcher    *watch.Watcher
	// missed is what the guest's watchers are to hear at the next Thaw.
	missed []control.Event
}

// New returns a Server that sends nothing until Thaw. saved is what Save wrote, or nil.
func New(opts Options, saved io.Reader) (s *Server, err error) {
	s = &Server{send: opts.Send, inbox: make(chan func(), 64), syncing: make(chan struct{}, 16), frozen: true, drained: true, handles: map[uint64]*handle{}}
	s.changed.L = &s.mu
	s.cache.inotify = -1
	if saved == nil {
		saved = new(bytes.Reader)
	}
	x, head, err := readIndex(saved)
	if err != nil {
		return nil, err
	}
	if opts.Root < 0 || x.HandedOver {
		if !x.HandedOver {
			s.bequest, err = io.ReadAll(io.MultiReader(bytes.NewReader(head), saved))
		}
		return s, err
	}
	if len(x.Nodes) > 0 {
		opts.Local = x.Local
	}
	if s.folder, err = folder.New(opts.Options); err != nil {
		return nil, err
	}
	s.plant()
	s.watcher = watch.New(watch.Options{Folder: s.folder, ProcSelfFD: opts.ProcSelfFD, Turn: turn{s}, Deliver: s.deliver})
	if err := s.restore(x, saved); err != nil {
		return nil, err
	}
	s.startCache()
	go func() {
		for task := range s.inbox {
			task()
		}
	}()
	return s, nil
}

// turn is the server's lock, whose release sends what is in the outbox.
type turn struct{ *Server }

func (t turn) Lock() { t.mu.Lock() }

func (t turn) Unlock() {
	posted := len(t.outbox) > 0
	if t.mu.Unlock(); posted {
		t.flush()
	}
}

// inTurn runs do under the server's lock.
func (s *Server) inTurn(do func()) {
	turn{s}.Lock()
	defer turn{s}.Unlock()
	do()
}

func (s *Server) post(kind byte, parts ...[]byte) {
	s.outbox = append(s.outbox, append([][]byte{{kind}}, parts...))
}

func (s *Server) flush() {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	messages := s.outbox
	s.outbox = nil
	s.mu.Unlock()
	for _, parts := range messages {
		// This fails only once the machine has ended.
		_ = s.send(parts...)
	}
}

// Receive takes a message from the guest, which is good only during the call.
func (s *Server) Receive(message []byte) {
	if s.folder == nil || len(message) == 0 {
		return
	}
	kind, body := message[0], bytes.Clone(message[1:])
	s.inbox <- func() {
		s.inTurn(func() {
			for s.drained {
				s.changed.Wait()
			}
			s.receive(kind, body)
		})
	}
}

func (s *Server) receive(kind byte, body []byte) {
	switch r := (&fuse.Request{Rest: body}); kind {
	case fuse.Kernel:
		s.serve(fuse.Parse(body))
	case fuse.Stale:
		s.acknowledge(fuse.Take[uint64](r))
	case fuse.Watch:
		s.addWatch(fuse.Take[fuse.WatchIn](r))
	case fuse.Unwatch:
		s.watcher.Remove(fuse.Take[uint64](r))
	}
}

// Freeze comes once the guest's programs are frozen. Its kernel may still make requests.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen = true
	s.changed.Broadcast()
	if s.folder != nil {
		s.watcher.Freeze()
	}
}

// Drain comes after Freeze, once the guest sends no more. It returns when every request has been
// answered, and the server then sends nothing until Thaw.
func (s *Server) Drain() {
	s.mu.Lock()
	idle := s.drained || s.folder == nil
	s.mu.Unlock()
	if !idle {
		done := make(chan struct{})
		s.inbox <- func() {
			defer close(done)
			s.awaitSyncs()
			s.inTurn(func() { s.drained = true })
		}
		<-done
	}
	s.flush()
}

// Thaw comes when the guest's kernel runs again, just before its programs do.
func (s *Server) Thaw() {
	s.inTurn(func() {
		s.frozen, s.drained = false, false
		s.changed.Broadcast()
		if s.folder == nil {
			s.handOver()
			return
		}
		s.notice()
		missed := s.missed
		s.missed = nil
		s.deliver(missed)
		s.watcher.Thaw()
	})
}

// duplicate is for a moment, and so may use the descriptors that package folder leaves free.
func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}
