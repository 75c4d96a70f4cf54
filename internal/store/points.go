package store

import (
	"database/sql"
	"encoding/json"
	"time"
)

// Point is a restore point. Its id also names its disk and its logs. Its JSON is part of the
// store's format.
type Point struct {
	ID      string `json:"id"`
	Sandbox string `json:"-"`
	Name    string `json:"name,omitempty"`
	// Before is the verb that took it, if no user did.
	Before  string    `json:"before,omitempty"`
	TakenAt time.Time `json:"taken_at,omitzero"`
	Bytes   int64     `json:"bytes,omitempty"`

	Memory bool `json:"memory,omitempty"`
	// State means that a revert brings back its state disk too.
	State bool `json:"state,omitempty"`

	// These are the parts of the sandbox that belong with its disk.
	Image      string    `json:"image"`
	ImageBuild string    `json:"image_build"`
	RunsMain   bool      `json:"runs_main,omitempty"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	Processes  []Process `json:"processes,omitempty"`

	// Pending is set while it is being made or removed.
	Pending *Pending `json:"pending,omitempty"`
}

// Pending tells a later host how to finish a point. With no Next, the point is removed.
type Pending struct {
	// Next describes a disk that is to change places with the sandbox's, which becomes the
	// point's. That has happened once the sandbox's is no longer of this Generation.
	Next       *Point `json:"next,omitempty"`
	Generation string `json:"generation,omitempty"`
	// Unwanted has the point removed even so.
	Unwanted bool `json:"unwanted,omitempty"`
}

// Points returns a sandbox's points, or with no id all, the oldest first.
func (s *Store) Points(sandbox string) ([]Point, error) {
	return query(s, func(rows *sql.Rows, p *Point) error {
		var record []byte
		if err := rows.Scan(&p.Sandbox, &record); err != nil {
			return err
		}
		return json.Unmarshal(record, p)
	}, "SELECT sandbox, record FROM points WHERE ?1 IN ('', sandbox) ORDER BY rowid", sandbox)
}

func putPoint(p Point) statement {
	return do("INSERT INTO points VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET record = ?3", p.ID, p.Sandbox, asJSON(p))
}

// PutPoint durably records a point.
func (s *Store) PutPoint(p Point) error { return s.write(change{putPoint(p)}, true) }

// NotePoint durably records what is true of a point, and of its sandbox unless that is nil. A full
// disk only delays the record.
func (s *Store) NotePoint(p Point, sb *Sandbox) error {
	c := change{putPoint(p)}
	if sb != nil {
		c = append(c, put(*sb))
	}
	return ignoreNoSpace(s.report(c, true))
}

// DropPoint forgets a point whose files have gone.
func (s *Store) DropPoint(id string) error {
	return s.keep(change{do("DELETE FROM points WHERE id = ?", id)}, false)
}
