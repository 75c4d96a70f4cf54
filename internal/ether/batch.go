package ether

import (
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// batchSize is the one count for recvmmsg that gVisor's seccomp filter allows.
const batchSize = 8

// batch is the argument of recvmmsg and sendmmsg.
type batch struct {
	messages [batchSize]struct {
		unix.Msghdr
		length uint32
	}
	count int
	parts []unix.Iovec
	first int // of the parts of the frame that is being added
	// copies are frames that only the batch holds.
	copies []*buffer.View
}

func (b *batch) reset() { b.count, b.parts, b.first = 0, b.parts[:0], 0 }

func (b *batch) addPart(data []byte) {
	part := unix.Iovec{Base: unsafe.SliceData(data)}
	part.SetLen(len(data))
	b.parts = append(b.parts, part)
}

func (b *batch) endFrame() {
	b.messages[b.count].Msghdr = unix.Msghdr{Iov: &b.parts[b.first]}
	b.messages[b.count].SetIovlen(len(b.parts) - b.first)
	b.count, b.first = b.count+1, len(b.parts)
}

// maxParts is the most that the kernel takes for one message.
const maxParts = 1024

func (b *batch) addPacket(pkt *stack.PacketBuffer) {
	views, skip := pkt.AsViewList()
	for view := views.Front(); view != nil; view = view.Next() {
		if skip < view.Size() {
			b.addPart(view.AsSlice()[skip:])
		}
		skip = max(0, skip-view.Size())
	}
	if len(b.parts)-b.first > maxParts {
		// TCP has joined many tiny writes.
		b.parts = b.parts[:b.first]
		b.addPart(pkt.ToView().AsSlice())
	}
	b.endFrame()
}

// transfer never waits, so the runtime need not know of the call.
func (b *batch) transfer(call, fd uintptr) (frames int, errno unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&b.messages)), uintptr(b.count), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// received returns the size of a frame that was read.
func (b *batch) received(i int) int { return int(b.messages[i].length) }
