package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"syscall"
	"time"

	"lull/api"
)

// Process is what is kept of a named process. The JSON of its two parts is part of the
// store's format.
type Process struct {
	ID, Sandbox string
	Request     api.ProcessRequest
	ProcessStatus
}

// IsSession reports whether it has a terminal.
func (p Process) IsSession() bool { return p.Request.Terminal != nil }

// ProcessStatus is the part of a Process that changes.
type ProcessStatus struct {
	State api.ProcessState `json:"state"`
	// Killed is set from a kill until the process is next started.
	Killed    bool             `json:"killed,omitempty"`
	PID       int              `json:"pid,omitempty"`
	ExitCode  *int             `json:"exit_code,omitempty"`
	Restarts  int              `json:"restarts,omitempty"`
	Size      api.TerminalSize `json:"size,omitzero"`
	StartedAt time.Time        `json:"started_at,omitzero"`
	EndedAt   time.Time        `json:"ended_at,omitzero"`
}

// Processes returns every sandbox's processes, the oldest first. One that cannot be read
// is left out.
func (s *Store) Processes() (map[string][]Process, error) {
	bySandbox := map[string][]Process{}
	_, err := query(s, func(rows *sql.Rows, p *Process) error {
		var request, status []byte
		err := rows.Scan(&p.ID, &p.Sandbox, &request, &status)
		if err == nil && json.Unmarshal(request, &p.Request) == nil && json.Unmarshal(status, &p.ProcessStatus) == nil {
			bySandbox[p.Sandbox] = append(bySandbox[p.Sandbox], *p)
		}
		return err
	}, "SELECT id, sandbox, request, status FROM processes ORDER BY rowid")
	return bySandbox, err
}

// AddProcess records a process. If synced, it is durable or it fails; otherwise a full
// disk only delays the record.
func (s *Store) AddProcess(p Process, synced bool) error {
	return s.keep(change{do("INSERT INTO processes VALUES (?, ?, ?, ?)", p.ID, p.Sandbox, asJSON(p.Request), asJSON(p.ProcessStatus))}, synced)
}

// UpdateProcesses records statuses, and forgets the processes whose ids are in drop, as
// AddProcess would.
func (s *Store) UpdateProcesses(changed []Process, drop []string, synced bool) error {
	var c change
	for _, p := range changed {
		c = append(c, do("UPDATE processes SET status = ? WHERE id = ?", asJSON(p.ProcessStatus), p.ID))
	}
	for _, id := range drop {
		c = append(c, do("DELETE FROM processes WHERE id = ?", id))
	}
	if len(c) == 0 {
		return nil
	}
	return s.keep(c, synced)
}

func (s *Store) keep(c change, synced bool) error {
	if synced {
		return s.write(c, true)
	}
	if err := s.report(c, false); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil
}
