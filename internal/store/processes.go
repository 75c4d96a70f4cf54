package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"syscall"
	"time"

	"lull/api"
)

// Process is what is kept of a named process. Its JSON is part of the
// store's format.
type Process struct {
	ID      string             `json:"id"`
	Sandbox string             `json:"-"`
	Request api.ProcessRequest `json:"request"`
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

// AddProcesses records processes. If synced, that is durable or it fails; otherwise a full
// disk only delays the record.
func (s *Store) AddProcesses(added []Process, synced bool) error {
	var c change
	for _, p := range added {
		c = append(c, do("INSERT INTO processes VALUES (?, ?, ?, ?)", p.ID, p.Sandbox, asJSON(p.Request), asJSON(p.ProcessStatus)))
	}
	return s.keep(c, synced)
}

// UpdateProcesses records statuses, and forgets the processes whose ids are in drop, as
// AddProcesses would.
func (s *Store) UpdateProcesses(sandbox string, changed []Process, drop []string, synced bool) error {
	var c change
	for _, p := range changed {
		c = append(c, do("UPDATE processes SET status = ? WHERE sandbox = ? AND id = ?", asJSON(p.ProcessStatus), sandbox, p.ID))
	}
	for _, id := range drop {
		c = append(c, do("DELETE FROM processes WHERE sandbox = ? AND id = ?", sandbox, id))
	}
	return s.keep(c, synced)
}

func (s *Store) keep(c change, synced bool) error {
	if len(c) == 0 {
		return nil
	} else if synced {
		return s.write(c, true)
	}
	return ignoreNoSpace(s.report(c, false))
}

func ignoreNoSpace(err error) error {
	if !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil
}
