package relay

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/vm/share/fuse"
	"lull/internal/quiet"
)

// device is the server's end of a FUSE mount.
type device struct {
	fd   int
	file *os.File
}

// mountFUSE returns a mount that is attached nowhere. Each option is a flag.
func mountFUSE(flags ...string) (d device, mount int, err error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return d, -1, &os.PathError{Op: "open", Path: "/dev/fuse", Err: err}
	}
	options := []string{"source", "lull", "fd", strconv.Itoa(fd), "rootmode", "40000", "user_id", "0", "group_id", "0", "allow_other", ""}
	for _, flag := range flags {
		options = append(options, flag, "")
	}
	if mount, err = control.Mount("fuse", 0, options...); err != nil {
		_ = unix.Close(fd)
		return d, -1, err
	}
	// It cannot be polled until it has a mount.
	return device{fd, os.NewFile(uintptr(fd), "fuse")}, mount, nil
}

// serve hands on each request, of up to maxData, until the mount has ended.
func (d device) serve(maxData int, handle func(request []byte)) {
	for buffer := make([]byte, maxData+4096); ; {
		if size, err := quiet.Read(d.file, buffer); err == nil {
			handle(buffer[:size])
		} else if !errors.Is(err, unix.ENOENT) {
			return
		}
	}
}

// write is for a message that cannot wait. It fails only for one about what the kernel no longer has.
func (d device) write(message []byte) { _ = quiet.Write(d.file, message) }

// writeEach may wait.
func (d device) writeEach(messages []byte) {
	for len(messages) > 0 {
		size := fuse.Take[uint32](&fuse.Request{Rest: messages})
		_, _ = unix.Write(d.fd, messages[:size])
		messages = messages[size:]
	}
}

// prune has the kernel start to write back mapped pages, and forget all that no program holds.
func prune(mount int) {
	if settings, err := unix.Fspick(mount, "", unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC); err == nil {
		_ = unix.FsconfigReconfigure(settings)
		_ = unix.Close(settings)
	}
}

// chores runs tasks in order, in the background.
type chores struct {
	mu      sync.Mutex
	waiting []func()
	running bool
}

// add never waits.
func (c *chores) add(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting = append(c.waiting, task); !c.running {
		c.running = true
		go c.run()
	}
}

func (c *chores) run() {
	for {
		c.mu.Lock()
		tasks := c.waiting
		c.waiting, c.running = nil, len(tasks) > 0
		c.mu.Unlock()
		if len(tasks) == 0 {
			return
		}
		for _, task := range tasks {
			task()
		}
	}
}

// await returns once those that have been added are done.
func (c *chores) await() {
	done := make(chan struct{})
	c.add(func() { close(done) })
	<-done
}
