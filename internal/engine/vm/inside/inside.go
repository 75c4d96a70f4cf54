// Package inside is the first process of a virtual machine. It readies the kernel, mounts the
// disks, and runs the guest program as PID 1 of namespaces in which neither it nor the kernel's
// threads can be seen. It then carries that program's link and console, and freezes it.
package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/relay"
	"lull/internal/engine/vm/wire"
)

type machine struct {
	keeper  *wire.Writer
	guest   *guest
	disks   map[string]string // each one's device, by its serial
	mounted bool
	sandbox wire.Sandbox
	// room is what the store could spare when the disks were last limited.
	room int64
	// ahead counts the times in a row that the clock has seemed fast.
	ahead int
	share atomic.Pointer[relay.Relay]
}

// IsInit reports whether the kernel started this process.
func IsInit() bool { return os.Getpid() == 1 && os.Args[0] == wire.InitPath }

// Run serves the keeper for as long as the guest program lives, and then ends the machine.
func Run() error {
	complain(serve())
	unix.Sync()
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func serve() error {
	m := new(machine)
	err := setUpKernel()
	if err == nil {
		m.disks, err = findDisks()
	}
	if err == nil {
		err = mountTools(m.disks[wire.ToolsDisk])
	}
	if err != nil {
		return err
	}
	port, err := openPort()
	if err != nil {
		return err
	}
	m.keeper = wire.NewWriter(quietPort{port})
	if m.guest, err = startGuest(); err != nil {
		return err
	}
	// A keeper has at most a few orders unanswered.
	orders, ended := make(chan wire.Order, 64), make(chan error, 2)
	go func() { ended <- m.guest.relay(m.keeper) }()
	go func() { ended <- m.listen(wire.NewReader(quietPort{port}), orders) }()
	go m.obey(orders)
	return <-ended
}

func (m *machine) listen(keeper *wire.Reader, orders chan<- wire.Order) error {
	for {
		channel, data, err := keeper.Next()
		if err != nil {
			return fmt.Errorf("hear from the keeper: %w", err)
		}
		switch channel {
		case wire.Link:
			// If this fails the guest has ended, which relay reports.
			_, _ = m.guest.link.Write(data)
		case wire.Share:
			if s := m.share.Load(); s != nil {
				s.Receive(data)
			}
		default:
			var order wire.Order
			if err := json.Unmarshal(data, &order); err != nil {
				return err
			}
			orders <- order
		}
	}
}

func (m *machine) obey(orders <-chan wire.Order) {
	for order := range orders {
		answer := wire.Answer{Serial: order.Serial}
		if err := m.carryOut(order); err != nil {
			answer.Error = err.Error()
			complain(err)
		}
		data, _ := json.Marshal(answer)
		_ = m.keeper.Send(wire.Control, data)
	}
}

func (m *machine) carryOut(order wire.Order) error {
	switch order.Verb {
	case wire.Greet:
		return errors.Join(setUpNetwork(order.Network), m.guest.await())
	case wire.Run:
		return m.run(order)
	case wire.News:
		return errors.Join(m.correctClock(order.Time), m.limitDisks(order.Room))
	case wire.Freeze:
		return m.guest.freeze(true)
	case wire.Sync:
		if s := m.share.Load(); s != nil {
			s.Flush()
		}
		unix.Sync()
		if s := m.share.Load(); s != nil {
			s.Hold()
		}
		m.keeper.Hold()
	case wire.Export:
		m.keeper.Release()
		return errors.Join(catchUp(order), m.export())
	}
	return nil
}

// run thaws the programs even if something else fails.
func (m *machine) run(order wire.Order) error {
	m.keeper.Release()
	err := catchUp(order)
	if !m.mounted {
		if err := m.start(order.Sandbox); err != nil {
			return err
		}
		m.mounted = true
	}
	// While there is plenty of room, a wake need not wait for this.
	if m.sandbox.LimitBlocks != 0 || order.Sandbox.LimitBlocks != 0 || min(m.room, order.Room) < wire.LittleRoom {
		m.sandbox = *order.Sandbox
		err = errors.Join(err, m.limitDisks(order.Room))
	}
	if s := m.share.Load(); s != nil {
		err = errors.Join(err, s.Thaw(order.Sandbox.Shared))
	}
	return errors.Join(err, m.guest.freeze(false))
}

func (m *machine) start(sandbox *wire.Sandbox) error {
	if err := m.mountDisks(sandbox.CheckDisks); err != nil {
		return err
	}
	if !sandbox.Shared {
		return m.guest.start(sandbox.MemoryMiB)
	}
	err := inTurn(m.mountShare, func() error { return m.guest.start(sandbox.MemoryMiB) })
	if err == nil {
		go m.serveWatches()
	}
	return err
}

func complain(err error) { fmt.Fprintln(os.Stderr, "lull-init:", err) }

// await returns how a child ended.
func await(pid int) (status unix.WaitStatus) {
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	return status
}
