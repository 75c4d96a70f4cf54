package ether

import (
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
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
	// It must not fire before it is stored.
	c.timer = time.AfterFunc(math.MaxInt64, c.endGathering)
	c.timer.Stop()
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
