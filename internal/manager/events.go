package manager

import (
	"context"
	"slices"
	"sync"

	"lull/api"
	"lull/internal/lifecycle"
)

// eventBacklog is how far a subscriber may fall behind before it is dropped.
const eventBacklog = 1024

type events struct {
	mu          sync.Mutex
	serial      uint64
	subscribers map[chan api.Event]string // to the id that each follows, or ""
}

func (e *events) publish(event api.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serial++
	event.Serial = e.serial
	for ch, id := range e.subscribers {
		if id != "" && event.ID != "" && event.ID != id {
			continue
		}
		select {
		case ch <- event:
		default:
			delete(e.subscribers, ch)
			close(ch)
		}
	}
}

// subscribe's channel is closed when ctx ends, or if its reader falls behind.
func (e *events) subscribe(ctx context.Context, id string, first ...api.Event) <-chan api.Event {
	ch := make(chan api.Event, eventBacklog+len(first))
	for _, event := range first {
		ch <- event
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.subscribers == nil {
		e.subscribers = map[chan api.Event]string{}
	}
	e.subscribers[ch] = id
	context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if _, ok := e.subscribers[ch]; ok {
			delete(e.subscribers, ch)
			close(ch)
		}
	})
	return ch
}

// LastEvent returns the serial of the latest event.
func (m *Manager) LastEvent() uint64 {
	m.events.mu.Lock()
	defer m.events.mu.Unlock()
	return m.events.serial
}

// Events follows one sandbox, or all if ref is empty, and the progress of images.
// The channel is closed when ctx ends, or if its reader falls far behind.
func (m *Manager) Events(ctx context.Context, ref string) (<-chan api.Event, error) {
	var id string
	if ref != "" {
		s, err := m.find(ref)
		if err != nil {
			return nil, err
		}
		id = s.id
	}
	progress := m.Images.Progress()
	for preparing, event := range m.preparing.Range {
		if id == "" || preparing == id {
			progress = append(progress, event.(api.Event))
		}
	}
	return m.events.subscribe(ctx, id, progress...), nil
}

// Wait returns once a sandbox is in one of the states, however briefly. It fails
// if the sandbox is deleted, or if a run that was to end one way ends another.
func (m *Manager) Wait(ctx context.Context, ref string, states []api.State) (api.Sandbox, error) {
	for _, state := range states {
		if !lifecycle.Known(state) {
			return api.Sandbox{}, invalid("there is no state %.40q", state).WithHint("use one of %v", lifecycle.Resting)
		}
	}
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := m.events.subscribe(ctx, s.id)
	awaitsEnd := slices.Contains(states, api.Completed) || slices.Contains(states, api.Failed)
	if awaitsEnd {
		defer m.keepAwake(s, "a wait for the end of its main command")()
	}
	for state := m.recordOf(s).State; !slices.Contains(states, state); {
		if state == api.Deleted || awaitsEnd && state.Ended() {
			name := m.recordOf(s).Name
			return api.Sandbox{}, api.Errorf(api.CodeWrongState, "%s is %s", name, state).WithHint("lull history %s", name)
		}
		event, ok := <-changes
		if !ok {
			return api.Sandbox{}, api.Errorf(api.CodeCanceled, "the wait was cut short")
		}
		if event.Type == api.EventTransition {
			state = event.To
		}
	}
	return m.view(ctx, s), nil
}
