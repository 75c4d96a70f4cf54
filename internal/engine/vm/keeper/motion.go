package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/vm/wire"
)

// The steps that stop and start a machine. Each is taken with k.busy held.

// freeze stops the programs before the CPUs, so that the kernel can later run without them.
func (k *keeper) freeze() error {
	if k.frozen {
		return nil
	}
	if k.qemu.stalled() {
		k.guest.tell(wire.Order{Verb: wire.Freeze})
	} else {
		_ = k.guest.ask(wire.Order{Verb: wire.Freeze}, freezePatience)
	}
	if err := k.qemu.stop(); err != nil {
		return err
	}
	k.frozen = true
	k.folder.freeze()
	return nil
}

// wakeOrder lets the kernel run, and returns an order that brings it up to date.
func (k *keeper) wakeOrder(verb wire.Verb) (wire.Order, error) {
	if err := k.qemu.run(); err != nil {
		return wire.Order{}, err
	}
	k.frozen, k.settled = false, false
	order := wire.Order{Verb: verb, Room: k.room(), Seed: make([]byte, 32), Sandbox: &k.sandbox}
	_, _ = rand.Read(order.Seed)
	return order, nil
}

func (k *keeper) thaw() error {
	if !k.frozen && !k.fresh {
		return nil
	}
	order, err := k.wakeOrder(wire.Run)
	if err != nil {
		return err
	}
	k.guest.release()
	if k.folder.thaw(); !k.fresh {
		// All that follows on the wire comes after it, so there is no need to wait.
		k.guest.tell(order)
		return nil
	}
	err = k.guest.ask(order, diskPatience)
	k.fresh = err != nil
	return err
}

// settle leaves the CPUs stopped, whether or not it fails.
func (k *keeper) settle() error {
	if k.settled {
		return nil
	} else if !k.frozen {
		return errors.New("the machine is not frozen")
	}
	if err := k.qemu.run(); err != nil {
		return err
	}
	defer context.AfterFunc(k.qemu.whenStalled(), k.guest.interrupt)()
	err := k.guest.ask(wire.Order{Verb: wire.Sync}, diskPatience)
	if err == nil {
		k.folder.drain()
		k.guest.hold()
		err = k.guest.ask(wire.Order{Verb: wire.Fence}, diskPatience)
	}
	if k.qemu.stalled() {
		err = unix.ENOSPC
	}
	// Stopping also syncs the disks' files.
	err = errors.Join(err, k.qemu.stop())
	k.settled = err == nil
	return err
}

func (k *keeper) save(files []*os.File) error {
	if len(files) != len(control.VMFiles) {
		return errors.New("a save needs every file of a saved memory")
	}
	if err := k.settle(); err != nil {
		return err
	}
	return errors.Join(k.qemu.saveDevices(files[0]), k.folder.save(files[1]))
}

func (k *keeper) export(files []*os.File) error {
	if len(files) != 1 || !k.fresh {
		return errors.New("an export needs a pipe and a fresh machine")
	}
	k.guest.layer.Store(files[0])
	defer k.guest.layer.Store(nil)
	order, err := k.wakeOrder(wire.Export)
	if err != nil {
		return err
	}
	return k.guest.ask(order, math.MaxInt64)
}

// bringNews tells a running guest, now and then, what no event does. Its clock knows nothing of the
// host's being adjusted or suspended, nor its disks of the store's filling up.
func (k *keeper) bringNews() {
	for {
		every := 30 * time.Second
		if k.room() < wire.LittleRoom {
			every = time.Second
		}
		time.Sleep(every)
		if k.busy.TryLock() {
			if !k.frozen {
				k.guest.tell(wire.Order{Verb: wire.News, Room: k.room()})
			}
			k.busy.Unlock()
		}
	}
}

func (k *keeper) room() int64 {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(int(k.store.Fd()), &fs)
	return engine.SpareBytes(&fs) / wire.BlockBytes
}
