// Package keeper is the small process that stands by each awake virtual machine.
//
// It is PID 1 of the sandbox's namespaces, so killing it ends everything. It starts QEMU, gives
// orders to the machine's init, serves the shared folder, and holds the host's end of the link.
package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
	"lull/internal/engine/vm/wire"
)

// How long the guest has to answer an order.
const (
	// A guest that is slower is stopped all the same.
	freezePatience = 2 * time.Second
	// These may have a disk to check, or all of the memory to write out.
	diskPatience = 10 * time.Minute
)

type keeper struct {
	qemu    *qemu
	guest   *guest
	folder  *folder
	console *keeping.Console
	sandbox wire.Sandbox
	statm   *os.File
	store   *os.File // a file in it

	// busy lets one operation at a time reach the machine, and guards the rest.
	busy sync.Mutex
	// fresh holds until the guest has mounted its disks.
	fresh  bool
	frozen bool
	// settled means that the disks hold all that the guest wrote, and the wire is empty.
	settled bool
}

// Run serves one sandbox. Until that is attached it ends if the host does; after that it ends
// only with QEMU.
func Run() error {
	// QEMU inherits the last, so that a file at its limit only fails a write.
	signal.Ignore(append(control.ShutdownSignals, unix.SIGXFSZ)...)
	host, k := control.Inherited(), &keeper{frozen: true, settled: true}
	var req control.Request
	files, err := host.Recv(&req)
	if err != nil {
		return err
	}
	if req.Attach == nil || req.VM == nil || len(files) == 0 {
		return errors.New("the first request must be an attach")
	}
	k.console = keeping.NewConsole(files[0])
	listener, err := k.attach(host, req.Attach, req.VM, files[1:])
	control.CloseFiles(files[1:]...)
	if err != nil {
		return errors.Join(err, host.Answer(control.Reply{}, err))
	}
	// If the host has died, the next may already have found the lock and adopted this keeper.
	_ = host.Answer(control.Reply{}, nil)
	_ = host.Close()
	go k.bringNews()
	go keeping.Serve(listener, k.handle)
	<-k.qemu.ended
	return nil
}

func (k *keeper) attach(host control.Conn, a *control.Attach, vm *control.VM, saved []*os.File) (*net.UnixListener, error) {
	listener, err := keeping.Take(host, a.Dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	if k.statm, err = os.Open("/proc/self/statm"); err != nil {
		return nil, err
	}
	if k.store, err = os.OpenFile(a.Dir+"/"+control.RAMFile, unix.O_PATH, 0); err != nil {
		return nil, err
	}
	if k.folder, err = openFolder(a, vm.Shared); err != nil {
		return nil, err
	}
	boots := len(saved) == 0
	if k.qemu, err = startQEMU(a.Dir, vm, boots, k.console); err != nil {
		return nil, err
	}
	if !boots {
		if err := k.qemu.stage(saved[0]); err != nil {
			return nil, err
		}
	}
	link, hostsLink, err := keeping.WidePair()
	if err != nil {
		return nil, err
	}
	filter, err := keeping.CompileFilter(k.folder.procSelfFD, k.folder.calls()...)
	if err == nil {
		err = keeping.Confine(filter)
	}
	if err == nil {
		k.guest = newGuest(k.qemu.wire, k.console, link, hostsLink, k.folder.catchUp)
		err = k.folder.serve(a, k.guest, k.console, saved)
	}
	if err == nil {
		go k.listen()
		err = k.qemu.await(boots, saved[min(len(saved), len(control.VMFiles)):])
	}
	k.fresh, k.sandbox = vm.Fresh, wire.Sandbox{
		MemoryMiB: a.MemoryMiB, CheckDisks: vm.CheckDisks, Shared: len(a.Workspace) > 0,
		LimitBlocks: int64(vm.LimitMiB) << 20 / wire.BlockBytes, RootFree: vm.RootFree, StateFree: vm.StateFree,
	}
	if err == nil && boots {
		err = k.boot(vm.Network)
	}
	return listener, err
}

// listen ends a machine whose guest breaks the protocol.
func (k *keeper) listen() {
	if err := k.guest.listen(k.folder.receive); errors.Is(err, wire.ErrMalformed) {
		k.console.Report("the guest sent a " + err.Error())
		k.qemu.signal(unix.SIGKILL)
	}
}

// boot leaves a kernel that has booted frozen. The host gives it a deadline.
func (k *keeper) boot(n control.Network) error {
	if err := k.qemu.run(); err != nil {
		return err
	}
	k.frozen, k.settled = false, false
	greeting := wire.Order{Verb: wire.Greet, Network: &wire.Network{Address: n.Address, Gateway: n.Gateway, GatewayMAC: n.GatewayMAC}}
	if err := k.guest.ask(greeting, diskPatience); err != nil {
		return err
	}
	return k.freeze()
}

func (k *keeper) handle(req control.Request, files []*os.File) (reply control.Reply, passed []*os.File, err error) {
	switch req.Op {
	case control.OpStatus:
		resident := control.ResidentBytes(k.qemu.statm)
		return control.Reply{MemoryBytes: control.PrivateBytes(k.statm) + resident, FileBytes: resident - control.PrivateBytes(k.qemu.statm)}, nil, nil
	case control.OpLink:
		return reply, []*os.File{k.guest.hostsLink}, nil
	case control.OpEthernet:
		return reply, []*os.File{k.qemu.ethernet}, nil
	case control.OpContinue:
		k.qemu.signal(unix.SIGCONT)
		return reply, nil, nil
	case control.OpFreeze, control.OpThaw:
		// The host has given up on whatever is waiting for the guest.
		k.guest.interrupt()
	}
	k.busy.Lock()
	defer k.busy.Unlock()
	switch req.Op {
	case control.OpFreeze:
		err = k.freeze()
	case control.OpThaw:
		err = k.thaw()
	case control.OpSync:
		if err = k.settle(); err == nil {
			err = k.folder.sync()
		}
	case control.OpSave:
		reply.RAMAddress, reply.Fresh, passed = k.qemu.ramAddress, k.fresh, []*os.File{k.qemu.pagemap, k.qemu.mem}
		err = k.save(files)
	case control.OpExport:
		err = k.export(files)
	default:
		err = keeping.Unknown(req.Op)
	}
	return reply, passed, err
}
