package keeper

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"lull/internal/engine/control"
)

// retryEvery is how often a machine that has met a full store tries again. No event tells of free space.
const retryEvery = time.Second

// monitor speaks QMP.
type monitor struct {
	socket  io.Writer
	report  func(string)
	results chan error
	loaded  chan struct{}

	// turn is held from a command until its result, and guards running.
	turn    sync.Mutex
	running bool

	mu sync.Mutex
	// stall ends when a write has found the store full, which stops the CPUs until the next run.
	stall    context.Context
	endStall context.CancelFunc
}

func newMonitor(socket io.ReadWriter, report func(string)) *monitor {
	m := &monitor{socket: socket, report: report, results: make(chan error, 1), loaded: make(chan struct{}, 1)}
	m.stall, m.endStall = context.WithCancel(context.Background())
	go m.listen(bufio.NewScanner(socket))
	return m
}

func (m *monitor) listen(lines *bufio.Scanner) {
	defer close(m.results)
	defer close(m.loaded)
	var told time.Time
	for lines.Scan() {
		var message struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
			Event  string
			Data   struct{ Action, Status string }
		}
		switch _ = json.Unmarshal(lines.Bytes(), &message); {
		case message.Error != nil:
			m.results <- fmt.Errorf("QEMU: %s", message.Error.Desc)
		case message.Return != nil:
			m.results <- nil
		case message.Event == "MIGRATION" && message.Data.Status == "completed":
			m.loaded <- struct{}{}
		case message.Event == "BLOCK_IO_ERROR" && message.Data.Action == "stop" && !m.stalled():
			if time.Since(told) > time.Minute {
				m.report("the store's disk is full, so the machine waits until there is room")
			}
			told = time.Now()
			m.mu.Lock()
			m.endStall()
			m.mu.Unlock()
			time.AfterFunc(retryEvery, m.retry)
		}
	}
}

func (m *monitor) whenStalled() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stall
}

func (m *monitor) stalled() bool { return m.whenStalled().Err() != nil }

func (m *monitor) retry() {
	m.turn.Lock()
	defer m.turn.Unlock()
	if m.running {
		_ = m.resume()
	}
}

func (m *monitor) resume() error {
	if m.stalled() {
		m.mu.Lock()
		m.stall, m.endStall = context.WithCancel(context.Background())
		m.mu.Unlock()
	}
	return m.execute("cont", nil)
}

// run starts the CPUs.
func (m *monitor) run() error {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.running = true
	return m.resume()
}

// stop stops the CPUs, and waits for the disks' files to be written and synced.
func (m *monitor) stop() error {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.running = false
	return m.execute("stop", nil)
}

// load takes in the state of the devices. QEMU ends if it cannot.
func (m *monitor) load(path string) error {
	err := m.call("migrate-set-capabilities", map[string]any{"capabilities": []map[string]any{{"capability": "events", "state": true}}})
	if err == nil {
		err = m.call("migrate-incoming", map[string]any{"uri": "file:" + path})
	}
	if err != nil {
		return err
	} else if _, done := <-m.loaded; !done {
		return control.ErrGone
	}
	return nil
}

func (m *monitor) call(command string, arguments map[string]any) error {
	m.turn.Lock()
	defer m.turn.Unlock()
	return m.execute(command, arguments)
}

func (m *monitor) execute(command string, arguments map[string]any) error {
	request := struct {
		Execute   string         `json:"execute"`
		Arguments map[string]any `json:"arguments,omitempty"`
	}{command, arguments}
	if json.NewEncoder(m.socket).Encode(request) == nil {
		if err, open := <-m.results; open {
			return err
		}
	}
	return control.ErrGone
}
