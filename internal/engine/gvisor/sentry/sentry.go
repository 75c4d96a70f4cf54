// Package sentry is the process that runs gVisor's kernel for one sandbox. Its
// keeper starts it, and it takes orders from the keeper alone.
package sentry

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/usage"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"lull/internal/engine/control"
)

type sentry struct {
	loader  *boot.Loader
	manager containerManager
	spec    *specs.Spec
	memory  uint64
	filter  filter
	limiter *limiter

	// begun receives the result of the start or restore that attach began. It is
	// nil once the guest has run.
	begun  chan error
	frozen bool
	pages  pageLoader
	// addRoutes finishes the set-up of the network, after the loader's own.
	addRoutes func()
}

// Run answers the keeper until it hangs up.
func Run() error {
	// gVisor's stub processes, which run the guest's code, inherit this.
	signal.Ignore(control.ShutdownSignals...)
	warmCodec()
	speedUpTerminals()
	keeper := control.Inherited()
	s := &sentry{frozen: true}
	for {
		var req control.Request
		files, err := keeper.Recv(&req)
		if err != nil {
			return err
		}
		var reply control.Reply
		var passed []*os.File
		switch req.Op {
		case control.OpBoot:
			passed, err = s.boot(*req.Shape, files)
		case control.OpAttach:
			passed, err = s.attach(req.Attach, files)
		case control.OpFreeze:
			err = s.freeze()
		case control.OpThaw:
			err = s.thaw()
		case control.OpSave:
			reply.CPUFeatures = strings.Join(kernelOf(s.loader).FeatureSet().FeatureNames(), ",")
			err = s.save(files)
		case control.OpLoad:
			s.pages.hurry()
			err = kernelOf(s.loader).MemoryFile().AwaitLoadAll()
		case control.OpNotify:
			notify(kernelOf(s.loader), req.Events)
		default:
			err = fmt.Errorf("unknown operation %q", req.Op)
		}
		control.CloseFiles(files...)
		if err := keeper.Answer(reply, err, passed...); err != nil {
			return err
		}
	}
}

// attach readies a fresh kernel, or loads a saved one from files, and stops
// short of letting the guest run. It returns the guest's memory.
func (s *sentry) attach(a *control.Attach, files []*os.File) ([]*os.File, error) {
	s.spec.Hostname, s.memory = a.Hostname, uint64(a.MemoryMiB)<<20
	usage.MinimumTotalMemoryBytes, usage.MaximumTotalMemoryBytes = s.memory, s.memory
	tmpfs.SetTotalHostMem(s.memory)
	restoring := len(files) > 0
	var savedBytes int64
	if restoring {
		info, err := files[slices.Index(control.MemoryFiles, control.PagesFile)].Stat()
		if err != nil {
			return nil, err
		}
		savedBytes = info.Size()
	}
	network := &sentryapi.CreateLinksAndRoutesArgs{LoopbackLinks: []sentryapi.LoopbackLink{sentryapi.DefaultLoopbackLink}, IsRestore: restoring}
	if err := s.manager.SetNetworkArgs(network, nil); err != nil {
		return nil, err
	}

	s.addRoutes = func() {}
	if !restoring {
		var err error
		if s.addRoutes, err = addCard(kernelOf(s.loader)); err != nil {
			return nil, err
		}
	}
	s.loader.PreSeccompCallback = func() {
		s.filter.mustInstall()
		if restoring {
			s.pages = slowPageLoader(s.manager, savedBytes)
		}
	}

	// Either call ends by signalling the loader, and returns only after thaw has
	// run it. That gap is where the host retires the saved memory.
	s.begun = make(chan error, 1)
	go func() {
		if restoring {
			opts := &sentryapi.RestoreOpts{FilePayload: urpc.FilePayload{Files: files}, HavePagesFile: true, Background: true}
			s.begun <- s.manager.Restore(opts, new(sentryapi.RestoreReply))
		} else {
			s.begun <- s.manager.StartRoot(new(containerID), nil)
		}
	}()
	loaded := make(chan struct{})
	go func() {
		s.loader.WaitForStartSignal()
		close(loaded)
	}()
	select {
	case err := <-s.begun:
		return nil, err
	case <-loaded:
		k := kernelOf(s.loader)
		if restoring {
			s.pages.oneAtATime()
			buryPipes(k)
		}
		s.limiter.attach(k, int64(s.memory), s.pages)
		return []*os.File{k.MemoryFile().File()}, nil
	}
}

func (s *sentry) freeze() error {
	if s.frozen {
		return nil
	}
	s.frozen = true
	s.limiter.acting.Lock()
	return s.manager.Pause(nil, nil)
}

func (s *sentry) thaw() error {
	if !s.frozen {
		return nil
	}
	s.frozen = false
	defer s.limiter.acting.Unlock()
	if s.begun == nil {
		return s.manager.Resume(nil, nil)
	}
	if err := errors.Join(s.loader.Run(), <-s.begun); err != nil {
		return err
	}
	s.begun = nil
	s.addRoutes()
	eth0.cable.Release()
	// The loader has just begun to pass them on to the guest.
	signal.Ignore(control.ShutdownSignals...)
	time.AfterFunc(headStart, s.endHeadStart)
	// What gVisor warns of while it boots is about how Lull drives it.
	log.SetTarget(kernelLog{log.GoogleEmitter{Writer: &log.Writer{Next: os.Stderr}}})
	go func() {
		fmt.Fprintln(os.Stderr, "lull-sentry: the guest's PID 1 ended:", s.loader.WaitExit())
		os.Exit(1)
	}()
	return nil
}

func (s *sentry) save(files []*os.File) error {
	if !s.frozen || s.begun != nil {
		return errors.New("only a frozen guest that has run can be saved")
	}
	// A save waits for the pages of the last restore.
	s.pages.hurry()
	eth0.cable.Hold()
	defer eth0.cable.Release()
	k := kernelOf(s.loader)
	if err := prepareUnnamedFiles(k, s.memory); err != nil {
		return err
	}
	defer buryPipes(k)
	return checkpoint(s.loader, files)
}

// kernelLog leaves out a warning that many saves give, and that concerns only KVM.
type kernelLog struct{ log.Emitter }

func (l kernelLog) Emit(depth int, level log.Level, at time.Time, format string, args ...any) {
	if !strings.HasPrefix(format, "No TSC snapshot") {
		l.Emitter.Emit(depth+1, level, at, format, args...)
	}
}
