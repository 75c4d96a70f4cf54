package sentry

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/platform"
)

// These types wrap systrap, so that the limiter hears of each fault and each request to
// fill a mapping, and can hold the guest's threads back. None of them is saved.

func (l *limiter) wrapPlatform() error {
	// gVisor treats the platform of this name specially, so the wrapper takes its place.
	const name = "systrap"
	stock, err := platform.Lookup(name)
	if err == nil {
		platform.Register(name, limitedConstructor{stock, l})
	}
	return err
}

type limitedConstructor struct {
	platform.Constructor
	limiter *limiter
}

func (c limitedConstructor) New(opts platform.Options) (platform.Platform, error) {
	stock, err := c.Constructor.New(opts)
	return &limitedPlatform{stock, c.limiter}, err
}

type limitedPlatform struct {
	platform.Platform
	limiter *limiter
}

func (p *limitedPlatform) NewAddressSpace(opts platform.AddressSpaceOptions) (platform.AddressSpace, error) {
	stock, err := p.Platform.NewAddressSpace(opts)
	if err != nil {
		return nil, err
	}
	p.limiter.spaces.Add(1)
	return &limitedSpace{stock, p.limiter}, nil
}

func (p *limitedPlatform) NewContext(ctx context.Context) platform.Context {
	return &limitedThread{Context: p.Platform.NewContext(ctx), limiter: p.limiter, interrupted: make(chan struct{}, 1)}
}

type limitedSpace struct {
	platform.AddressSpace
	limiter *limiter
}

// MapFile leaves a mapping that would not fit to be filled as it is touched. To fill it
// now, for MAP_POPULATE or mlock, is one host call that nothing could stop.
func (s *limitedSpace) MapFile(addr hostarch.Addr, f memmap.File, fr memmap.FileRange, at hostarch.AccessType, fill bool) error {
	if fill {
		if fill = s.limiter.promise(int64(fr.Length()), 0); fill {
			defer s.limiter.promised.Add(-int64(fr.Length()))
		}
	}
	return s.AddressSpace.MapFile(addr, f, fr, at, fill)
}

func (s *limitedSpace) Release() {
	s.limiter.spaces.Add(-1)
	s.AddressSpace.Release()
}

// stockMemory shows systrap its own address space.
type stockMemory struct{ platform.MemoryManager }

func (m *stockMemory) AddressSpace() platform.AddressSpace {
	return m.MemoryManager.AddressSpace().(*limitedSpace).AddressSpace
}

type limitedThread struct {
	platform.Context
	limiter     *limiter
	memory      stockMemory
	interrupted chan struct{}
}

func (t *limitedThread) Switch(ctx context.Context, mm platform.MemoryManager, ac *arch.Context64, cpu int32) (*linux.SignalInfo, hostarch.AccessType, error) {
	if relieved := t.limiter.shortage.Load(); relieved != nil {
		t.PrepareSleep()
		select {
		case <-*relieved:
		case <-t.interrupted:
		}
		return nil, hostarch.NoAccess, platform.ErrContextInterrupt
	}
	t.limiter.watch()
	t.memory.MemoryManager = mm
	signal, fault, err := t.Context.Switch(ctx, &t.memory, ac, cpu)
	if fault.Any() {
		t.limiter.noteFault()
	}
	return signal, fault, err
}

func (t *limitedThread) Interrupt() {
	select {
	case t.interrupted <- struct{}{}:
	default:
	}
	t.Context.Interrupt()
}

func (t *limitedThread) PullFullState(space platform.AddressSpace, ac *arch.Context64) error {
	return t.Context.PullFullState(space.(*limitedSpace).AddressSpace, ac)
}
