// Package keeper is the small process that stands by each awake sandbox.
//
// It is PID 1 of the sandbox's namespaces, so killing it ends everything and
// unmounts everything. It starts the sentry, serves it files, and holds the
// host's end of the link. It does not depend on the host: any later host finds it
// by its lock and its socket.
package keeper

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/gvisor/share"
	"lull/internal/engine/keeping"
	"lull/internal/engine/watch"
)

type keeper struct {
	sentry    *sentry
	mounts    *mounts
	workspace *share.Server // nil if isolated
	watcher   *watch.Watcher
	meter     meter
	console   *keeping.Console

	// busy lets one operation at a time reach the sentry.
	busy sync.Mutex
}

// Run serves one sandbox, from the sentry and guest programs at the given paths.
// Until the sandbox is attached it ends if the host does; after that it ends only
// with the sentry.
func Run(sentryProgram, guestProgram string) error {
	signal.Ignore(control.ShutdownSignals...)
	host, k := control.Inherited(), new(keeper)
	var req control.Request
	if _, err := host.Recv(&req); err != nil {
		return err
	}
	if req.Shape == nil {
		return errors.New("the first request must be a boot")
	}
	var err error
	if k.sentry, err = startSentry(sentryProgram, *req.Shape); err != nil {
		return errors.Join(err, host.Answer(control.Reply{}, err))
	}
	if err := host.Answer(control.Reply{}, nil); err != nil {
		return err
	}

	files, err := host.Recv(&req)
	if err == nil {
		files, err = control.AttachVolumes(req, files)
	}
	if err != nil {
		return err
	}
	if req.Attach == nil || len(files) == 0 {
		return errors.New("the second request must be an attach")
	}
	k.console = keeping.NewConsole(files[0])
	k.sentry.copyConsole(k.console)
	listener, err := k.attach(host, req.Attach, guestProgram, files[1:])
	control.CloseFiles(files[1:]...)
	if err != nil {
		k.sentry.kill()
		return errors.Join(err, host.Answer(control.Reply{}, err))
	}
	// If the host has died, the next may already have found the lock and adopted this keeper.
	_ = host.Answer(control.Reply{}, nil)
	_ = host.Close()
	go keeping.Serve(listener, k.handle)
	k.sentry.wait()
	return nil
}

func (k *keeper) attach(host control.Conn, a *control.Attach, guestProgram string, memory []*os.File) (*net.UnixListener, error) {
	listener, err := keeping.Take(host, a.Dir)
	if err != nil {
		return nil, err
	}
	if k.meter.keeper, err = os.Open("/proc/self/statm"); err != nil {
		return nil, err
	}
	if k.mounts, err = mountAll(a, guestProgram, k.sentry.watches != nil); err != nil {
		return nil, err
	}
	if k.workspace, err = k.mounts.serve(k.sentry.servers, a, k.console); err != nil {
		return nil, err
	}
	k.startWatcher()
	procSelfFD := -1
	if k.workspace != nil {
		procSelfFD = k.mounts.procSelfFD
	}
	filter, err := keeping.CompileFilter(procSelfFD)
	if err != nil {
		return nil, err
	}
	// The sentry shares this root, and reads /proc while it boots.
	if k.meter.sentry, err = k.sentry.awaitBoot(); err != nil {
		return nil, err
	}
	root, err := keeping.NewRoot(unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOEXEC)
	if err == nil {
		err = keeping.Pivot(root)
	}
	if err == nil {
		err = keeping.Confine(filter)
	}
	if err != nil {
		return nil, err
	}

	if len(memory) > 0 {
		held := memory[len(memory)-1]
		memory = memory[:len(memory)-1]
		if k.workspace != nil {
			watches, end, err := k.workspace.BeginRestore(held)
			if err != nil {
				return nil, err
			}
			defer end()
			k.watcher.Restore(watches)
		}
	}
	_, passed, err := k.sentry.Call(context.Background(), control.Request{Op: control.OpAttach, Attach: a}, memory...)
	if err != nil {
		return nil, err
	}
	k.meter.guest = passed[0]
	return listener, nil
}

func (k *keeper) handle(req control.Request, files []*os.File) (reply control.Reply, passed []*os.File, err error) {
	switch req.Op {
	case control.OpStatus:
		reply.MemoryBytes = k.meter.bytes()
	case control.OpLink:
		passed = []*os.File{k.sentry.link}
	case control.OpEthernet:
		passed = []*os.File{k.sentry.ethernet}
	case control.OpSync:
		err = k.mounts.sync()
	case control.OpContinue:
		err = unix.Kill(k.sentry.pid, unix.SIGCONT)
	case control.OpFreeze, control.OpThaw:
		k.busy.Lock()
		defer k.busy.Unlock()
		if err = k.sentry.Do(context.Background(), req); req.Op == control.OpFreeze {
			k.watcher.Freeze()
		} else if err == nil {
			k.watcher.Thaw()
		}
	case control.OpLoad:
		k.busy.Lock()
		defer k.busy.Unlock()
		err = k.sentry.Do(context.Background(), req)
	case control.OpSave:
		reply, err = k.save(req, files)
	default:
		err = keeping.Unknown(req.Op)
	}
	return reply, passed, err
}

func (k *keeper) save(req control.Request, files []*os.File) (control.Reply, error) {
	if len(files) != len(control.MemoryFiles) {
		return control.Reply{}, errors.New("a save needs every file of a saved memory")
	}
	k.busy.Lock()
	defer k.busy.Unlock()
	watches := k.watcher.Save()
	reply, passed, err := k.sentry.Call(context.Background(), req, files[:len(files)-1]...)
	control.CloseFiles(passed...)
	if err == nil && k.workspace != nil {
		err = k.workspace.SaveHeld(files[len(files)-1], watches)
	}
	return reply, err
}
