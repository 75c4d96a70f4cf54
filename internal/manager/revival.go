package manager

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/roster"
	"lull/internal/store"
)

// After a crash, a sandbox starts again if it has processes that are always to run. Whether
// that is due is read from its history, so a host that dies meanwhile forgets nothing.

// revivals paces the boots that follow a power cut, so that none passes its deadline.
var revivals = make(chan struct{}, 2*runtime.NumCPU())

func (s *sandbox) hasLastingProcess() bool {
	return slices.ContainsFunc(s.roster.All(), roster.Lasting)
}

// reviveIfDue queues the start of a sandbox whose record is r.
func (m *Manager) reviveIfDue(s *sandbox, r store.Sandbox) {
	if lifecycle.Crashed(r.State, r.Reason) && s.hasLastingProcess() {
		m.submit(s, &operation{key: "revive", cause: byHost(lifecycle.ReasonRestartPolicy), work: (*operation).revive})
	}
}

func (op *operation) revive() error {
	m, r := op.manager, op.current()
	history, err := m.Store.History(r.ID)
	if err != nil || !lifecycle.Crashed(r.State, r.Reason) || !lifecycle.MeantToRun(history) || !op.sandbox.hasLastingProcess() {
		return err
	}
	if lifecycle.Looping(history) {
		problem := fmt.Sprintf("it crashed %d times within %.0f minutes, and was not started again", lifecycle.MaxCrashes, lifecycle.CrashWindow.Minutes())
		slog.Warn(problem, "sandbox", r.Name)
		return m.update(op.sandbox, func(r *store.Sandbox) { r.Error = problem })
	}
	select {
	case revivals <- struct{}{}:
		defer func() { <-revivals }()
	case <-op.life.Done():
		return context.Cause(op.life)
	}
	if err = op.apply(api.Start, r.RunsMain && r.ExitCode == nil); err != nil {
		slog.Warn("start a sandbox after a crash", "sandbox", r.Name, "error", err)
	}
	return err
}

// stayStopped is a stop of a sandbox that is off already.
func (op *operation) stayStopped() {
	// A crash leaves its screens.
	op.dropSessions()
	if r := op.current(); lifecycle.Crashed(r.State, r.Reason) && op.sandbox.hasLastingProcess() {
		op.enter(api.Stopped)
	}
}
