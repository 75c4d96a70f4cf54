package ether

import (
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// Cable is one end of a SOCK_SEQPACKET socket that has a frame in each packet.
type Cable struct {
	file    *os.File
	raw     syscall.RawConn
	deliver func(*buffer.View)

	// reading is held while frames are delivered.
	reading  sync.Mutex
	released sync.Cond
	held     bool

	sender
}

// NewCable takes a socket that does not block. It gives each frame that arrives to deliver,
// one at a time, once it has been released.
func NewCable(socket *os.File, deliver func(*buffer.View)) (*Cable, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Cable{file: socket, raw: raw, deliver: deliver, held: true}
	c.released.L, c.sender.raw = &c.reading, raw
	go c.read()
	return c, nil
}

// Hold leaves frames in the socket until Release. None is being delivered when it returns.
func (c *Cable) Hold() { c.setHeld(true) }

// Release lets frames arrive.
func (c *Cable) Release() { c.setHeld(false) }

func (c *Cable) setHeld(held bool) {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.held = held
	c.released.Broadcast()
}

// Close closes the socket, and delivers nothing more.
func (c *Cable) Close() {
	c.reading.Lock()
	c.deliver = nil
	c.released.Broadcast()
	c.reading.Unlock()
	_ = c.file.Close()
}

func (c *Cable) read() {
	_ = c.raw.Read(func(fd uintptr) (done bool) {
		for {
			// A batch that is not full has emptied the socket.
			if n, open := c.readBatch(fd); !open || n < batchSize {
				return !open
			}
		}
	})
}

// inbox is room for one batch. It is shared, so that an idle cable holds no memory.
type inbox struct {
	batch
	frames [batchSize]*buffer.View
}

var inboxes = sync.Pool{New: func() any { return new(inbox) }}

// copyBelow is the size under which a frame is copied out, to leave its room for the next.
const copyBelow = buffer.MaxChunkSize / 2

func (c *Cable) readBatch(fd uintptr) (n int, open bool) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for c.held && c.deliver != nil {
		c.released.Wait()
	}
	if c.deliver == nil {
		return 0, false
	}
	in := inboxes.Get().(*inbox)
	defer inboxes.Put(in)
	in.reset()
	for i := range in.frames {
		if in.frames[i] == nil {
			in.frames[i] = buffer.NewViewSize(buffer.MaxChunkSize)
		}
		in.addPart(in.frames[i].AsSlice())
		in.endFrame()
	}
	n, errno := in.transfer(unix.SYS_RECVMMSG, fd)
	for i, frame := range in.frames[:n] {
		switch size := in.received(i); {
		case size == 0:
			return n, false
		case size < copyBelow:
			c.deliver(buffer.NewViewWithData(frame.AsSlice()[:size]))
		default:
			frame.CapLength(size)
			in.frames[i] = nil
			c.deliver(frame)
		}
	}
	return n, errno == 0 || errno == unix.EAGAIN
}

// maxQueued bounds what waits for a peer that is not reading. Beyond it frames are lost,
// as on any Ethernet. TCP's own windows keep a peer that reads well under it.
const maxQueued = 8 << 20

// sender writes at once if it can, and otherwise queues: a socket may have room for only a
// few frames, and each one lost would stall its connection.
type sender struct {
	raw syscall.RawConn

	mu     sync.Mutex
	queue  []*stack.PacketBuffer
	queued int
	// busy means that some goroutine is writing the queue, and owns out.
	busy bool
	out  batch
}

// frameCost is about what a queued frame takes beside its bytes.
const frameCost = 512

func (s *sender) send(pkt *stack.PacketBuffer) {
	s.mu.Lock()
	if s.queued > maxQueued {
		s.mu.Unlock()
		return
	}
	s.queue, s.queued = append(s.queue, pkt.IncRef()), s.queued+pkt.Size()+frameCost
	wasBusy := s.busy
	s.busy = true
	s.mu.Unlock()
	if wasBusy {
		return
	}
	var emptied bool
	_ = s.raw.Control(func(fd uintptr) { emptied = s.flush(fd) })
	if !emptied {
		go func() { _ = s.raw.Write(s.flush) }()
	}
}

// flush writes until the queue is empty, which it reports, or the socket is full.
func (s *sender) flush(fd uintptr) (emptied bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		next := s.queue[:min(len(s.queue), batchSize)]
		s.mu.Unlock()
		s.out.reset()
		for _, pkt := range next {
			s.out.addPacket(pkt)
		}
		n, errno := s.out.transfer(unix.SYS_SENDMMSG, fd)
		s.mu.Lock()
		if errno == unix.EAGAIN {
			return false
		} else if errno != 0 {
			n = 1
		}
		for i, pkt := range s.queue[:n] {
			s.queued -= pkt.Size() + frameCost
			pkt.DecRef()
			s.queue[i] = nil
		}
		if n == len(s.queue) {
			s.queue = s.queue[:0]
		} else {
			s.queue = s.queue[n:]
		}
	}
	s.busy = false
	return true
}
