package keeper

import (
	"bytes"
	"sync"
)

// maxQueued is more than a guest sends on the link before it waits for a host. So with no host,
// the wire's other channels still move.
const maxQueued = 32 << 20

// queue holds packets in order.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	packets [][]byte
	cost    int
}

func newQueue() *queue {
	q := new(queue)
	q.changed.L = &q.mu
	return q
}

func costOf(packet []byte) int { return len(packet) + 32 }

func (q *queue) put(packet []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.cost > maxQueued {
		q.changed.Wait()
	}
	q.packets, q.cost = append(q.packets, bytes.Clone(packet)), q.cost+costOf(packet)
	q.changed.Broadcast()
}

func (q *queue) take() []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.packets) == 0 {
		q.changed.Wait()
	}
	packet := q.packets[0]
	q.packets[0] = nil
	q.packets, q.cost = q.packets[1:], q.cost-costOf(packet)
	q.changed.Broadcast()
	return packet
}
