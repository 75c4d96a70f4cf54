package tree

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// A small file costs little but waiting for system calls, so several are handled at once.
const (
	smallFile = 32 << 10
	workers   = 4
	// ahead is how many small files each worker may have in hand.
	ahead = 16
)

var smallBuffers = sync.Pool{New: func() any { return new([smallFile]byte) }}

// crew runs jobs in the background. Those with one key run in order.
type crew struct {
	seed    maphash.Seed
	queues  [workers]chan func() error
	pending sync.WaitGroup
	failure atomic.Pointer[error]
}

func newCrew() *crew { return &crew{seed: maphash.MakeSeed()} }

// add queues a job, and returns the first failure of any so far.
func (c *crew) add(key string, job func() error) error {
	queue := &c.queues[maphash.String(c.seed, key)%workers]
	if *queue == nil {
		*queue = make(chan func() error, ahead)
		go c.work(*queue)
	}
	c.pending.Add(1)
	*queue <- job
	return c.err()
}

func (c *crew) work(queue <-chan func() error) {
	for job := range queue {
		if err := job(); err != nil {
			c.failure.CompareAndSwap(nil, &err)
		}
		c.pending.Done()
	}
}

func (c *crew) err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// wait returns once every job is done.
func (c *crew) wait() error {
	c.pending.Wait()
	return c.err()
}

// dismiss is wait for a crew that gets no more jobs.
func (c *crew) dismiss() error {
	for _, queue := range c.queues {
		if queue != nil {
			close(queue)
		}
	}
	return c.wait()
}
