package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/netip"
	"time"

	"lull/api"
	"lull/internal/policy"
)

// Sandbox is what is kept of a sandbox. Its JSON is part of the store's format.
type Sandbox struct {
	ID     string    `json:"-"`
	Name   string    `json:"-"`
	State  api.State `json:"-"`
	Origin api.State `json:"origin"` // the last resting state
	Reason string    `json:"reason"`
	Error  string    `json:"error,omitempty"`
	// Builder marks one that serves a step of a build. It does not outlive its host.
	Builder bool `json:"builder,omitempty"`

	Image      string            `json:"image"`
	ImageBuild string            `json:"image_build,omitempty"` // empty until it has a disk
	Engine     string            `json:"engine"`
	Workspace  string            `json:"workspace,omitempty"`
	CPUs       int               `json:"cpus"`
	MemoryMiB  int               `json:"memory_mib"`
	DiskMiB    int               `json:"disk_mib,omitempty"`
	Idle       string            `json:"idle,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	api.Sharing
	Dozing
	Usage

	Network policy.Rules `json:"network,omitzero"`
	Ports   []Port       `json:"ports,omitempty"`
	// PausedByUser lasts from a user's pause until a user changes the state again.
	PausedByUser bool `json:"paused_by_user,omitempty"`
	SSHAgent     bool `json:"ssh_agent,omitempty"`

	Command []string `json:"command,omitempty"`
	// Entrypoint puts the image's ENTRYPOINT before Command, which stands for its CMD.
	Entrypoint bool `json:"entrypoint,omitempty"`
	RunsMain   bool `json:"runs_main,omitempty"` // whether this run started Command
	ExitCode   *int `json:"exit_code,omitempty"` // set once Command has ended by itself

	ForkOf   string    `json:"fork_of,omitempty"`
	Checkout *Checkout `json:"checkout,omitempty"`

	// Booted is set while it has programs.
	Booted Booted `json:"booted,omitzero"`
	// Unrestorable says why its saved memory could not be restored, if trying again cannot help.
	Unrestorable string `json:"unrestorable,omitempty"`

	Boots      int        `json:"boots"` // the serial of the latest
	Limits     api.Limits `json:"limits"`
	DiskBytes  int64      `json:"disk_bytes"`
	MeasuredAt time.Time  `json:"measured_at,omitzero"`
	CreatedAt  time.Time  `json:"created_at"`
	ChangedAt  time.Time  `json:"changed_at"`
}

// Booted is what a sandbox's programs run on, whatever has been changed or installed since.
type Booted struct {
	Build     string `json:"build"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memory_mib"`
}

// Checkout describes a shared folder that was copied for a fork.
type Checkout struct {
	Branch string `json:"branch"`
	// Baseline is shared by the forks that were made together.
	Baseline string `json:"baseline"`
}

// Port leads from the host to a server in a sandbox.
type Port struct {
	Host  netip.AddrPort `json:"host"`
	Guest uint16         `json:"guest"`
}

// Sandboxes returns every record, the oldest first. One that cannot be read has
// its id, name and state, and says so in Error.
func (s *Store) Sandboxes() ([]Sandbox, error) {
	return query(s, func(rows *sql.Rows, sb *Sandbox) error {
		var record []byte
		if err := rows.Scan(&sb.ID, &sb.Name, &sb.State, &record); err != nil {
			return err
		}
		if err := json.Unmarshal(record, sb); err != nil {
			sb.Error = fmt.Sprint("its record is damaged: ", err)
		}
		return nil
	}, "SELECT id, name, state, record FROM sandboxes ORDER BY rowid")
}

func put(sb Sandbox) statement {
	return do(`INSERT INTO sandboxes VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET name = ?2, state = ?3, record = ?4`,
		sb.ID, sb.Name, string(sb.State), asJSON(sb))
}

func appendHistory(id string, t api.Transition) statement {
	return do("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?)", id, t.Time.UnixNano(), string(t.From), string(t.To), t.Reason, t.Actor)
}

// asJSON is for this package's own types, which always encode.
func asJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// Add durably records a new sandbox and its first transition.
func (s *Store) Add(sb Sandbox, t api.Transition) error {
	return s.write(change{put(sb), appendHistory(sb.ID, t)}, true)
}

// Update durably records a change that the caller will make only if this succeeds.
func (s *Store) Update(sb Sandbox) error { return s.write(change{put(sb)}, true) }

// Note records something that can be found out again, such as a size.
func (s *Store) Note(sb Sandbox) error { return s.write(change{put(sb)}, false) }

// A history is cut to its first entry and the latest HistoryKept, once in HistorySlack transitions.
const (
	HistoryKept  = 1000
	HistorySlack = 100
)

// Move records a transition, and the usage that it ends. On a full disk it fails, but the
// record is written as soon as there is room.
func (s *Store) Move(sb Sandbox, t api.Transition, synced bool) error {
	c := append(change{put(sb), appendHistory(sb.ID, t)}, addUsage(sb.Accrued)...)
	if sb.Moves%HistorySlack == 0 {
		c = append(c, do(`DELETE FROM history WHERE sandbox = ?1 AND rowid > (SELECT min(rowid) FROM history WHERE sandbox = ?1)
			AND rowid <= (SELECT rowid FROM history WHERE sandbox = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?2)`, sb.ID, HistoryKept))
	}
	if t.To == api.Deleted {
		c = append(c, do("DELETE FROM boots WHERE sandbox = ?", sb.ID))
	}
	return s.report(c, synced)
}

// Drop forgets sandboxes, and their history.
func (s *Store) Drop(ids []string) error {
	var c change
	for _, id := range ids {
		c = append(c, do("DELETE FROM sandboxes WHERE id = ?", id))
	}
	return s.write(c, true)
}

// History returns a sandbox's transitions, the oldest first.
func (s *Store) History(id string) ([]api.Transition, error) {
	return query(s, func(rows *sql.Rows, t *api.Transition) error {
		var nanos int64
		err := rows.Scan(&nanos, &t.From, &t.To, &t.Reason, &t.Actor)
		t.Time = time.Unix(0, nanos).UTC()
		return err
	}, "SELECT time, from_state, to_state, reason, actor FROM history WHERE sandbox = ? ORDER BY rowid", id)
}

// Boot is a kept boot. Its serial counts a sandbox's boots from 1.
type Boot struct {
	api.Boot
	Serial int
}

// AddBoot records a boot, and forgets all but the latest keep.
func (s *Store) AddBoot(id string, b Boot, keep int) error {
	return s.report(change{
		do("INSERT OR REPLACE INTO boots VALUES (?, ?, ?)", id, b.Serial, asJSON(b.Boot)),
		do("DELETE FROM boots WHERE sandbox = ? AND serial <= ?", id, b.Serial-keep),
	}, false)
}

// Boots returns a sandbox's kept boots, numbered from the latest.
func (s *Store) Boots(id string) ([]Boot, error) {
	number := 0
	return query(s, func(rows *sql.Rows, b *Boot) error {
		var record []byte
		if err := rows.Scan(&b.Serial, &record); err != nil {
			return err
		}
		err := json.Unmarshal(record, &b.Boot)
		number++
		b.Number = number
		return err
	}, "SELECT serial, record FROM boots WHERE sandbox = ? ORDER BY serial DESC", id)
}
