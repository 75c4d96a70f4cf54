package store

import (
	"database/sql"
	"encoding/json"
	"time"

	"lull/api"
	"lull/internal/usage"
)

// No row of usage refers to a record, since it outlives even a pruned one.
const usageSchema = `
CREATE TABLE usage (
	day              TEXT NOT NULL,
	sandbox          TEXT NOT NULL,
	name             TEXT NOT NULL,
	cpu_hours        REAL NOT NULL,
	memory_gib_hours REAL NOT NULL,
	disk_gib_hours   REAL NOT NULL,
	PRIMARY KEY (day, sandbox)
) STRICT, WITHOUT ROWID;
CREATE TABLE timings (
	action TEXT PRIMARY KEY,
	record TEXT NOT NULL
) STRICT;
CREATE TABLE heartbeat (
	id   INTEGER PRIMARY KEY CHECK (id = 1),
	time INTEGER NOT NULL
) STRICT;
`

// Usage is the part of a record that counts.
type Usage struct {
	// CountedTo is how far its usage has been added up, if that is later than its last transition.
	CountedTo time.Time `json:"counted_to,omitzero"`
	// Moves counts its transitions.
	Moves int `json:"moves,omitempty"`
	// Accrued is what Move or Accrue is to add, in one transaction with the record.
	Accrued []api.Usage `json:"-"`
}

func addUsage(rows []api.Usage) (c change) {
	for _, u := range rows {
		c = append(c, do(`INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET name = ?3,
			cpu_hours = cpu_hours + ?4, memory_gib_hours = memory_gib_hours + ?5, disk_gib_hours = disk_gib_hours + ?6`,
			u.Day, u.ID, u.Name, u.CPUHours, u.MemoryGiBHours, u.DiskGiBHours))
	}
	return c
}

// Accrue records usage between transitions.
func (s *Store) Accrue(sb Sandbox) error {
	return s.write(append(addUsage(sb.Accrued), put(sb)), false)
}

// Usage returns what has been added up from a day on, for one sandbox or with no id for all.
func (s *Store) Usage(id, since string) ([]api.Usage, error) {
	return query(s, func(rows *sql.Rows, u *api.Usage) error {
		return rows.Scan(&u.Day, &u.ID, &u.Name, &u.CPUHours, &u.MemoryGiBHours, &u.DiskGiBHours)
	}, "SELECT * FROM usage WHERE day >= ? AND ?2 IN ('', sandbox) ORDER BY day", since, id)
}

// DropUsage forgets the days before one.
func (s *Store) DropUsage(before string) error {
	return s.write(change{do("DELETE FROM usage WHERE day < ?", before)}, false)
}

// Beat records that the machine was on at t.
func (s *Store) Beat(t time.Time) error {
	return s.write(change{do("INSERT OR REPLACE INTO heartbeat VALUES (1, ?)", t.UnixNano())}, false)
}

// LastBeat returns the zero time if there has been none.
func (s *Store) LastBeat() (time.Time, error) {
	beats, err := query(s, func(rows *sql.Rows, nanos *int64) error { return rows.Scan(nanos) }, "SELECT time FROM heartbeat")
	if len(beats) == 0 {
		return time.Time{}, err
	}
	return time.Unix(0, beats[0]).UTC(), nil
}

// Timings returns those of each kind of action. One that cannot be read starts again.
func (s *Store) Timings() (map[string]usage.Timings, error) {
	all := map[string]usage.Timings{}
	_, err := query(s, func(rows *sql.Rows, action *string) error {
		var record []byte
		var t usage.Timings
		err := rows.Scan(action, &record)
		if err == nil && json.Unmarshal(record, &t) == nil {
			all[*action] = t
		}
		return err
	}, "SELECT action, record FROM timings")
	return all, err
}

// PutTimings replaces those of some kinds of action.
func (s *Store) PutTimings(some map[string]usage.Timings) error {
	var c change
	for action, t := range some {
		c = append(c, do("INSERT OR REPLACE INTO timings VALUES (?, ?)", action, asJSON(t)))
	}
	return s.write(c, false)
}
