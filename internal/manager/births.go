package manager

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"lull/api"
	"lull/internal/durable"
	"lull/internal/mirror"
	"lull/internal/store"
)

// A fork exists once it has its disk. Until then a note says what has been made for it, so that
// a later host can clear that away.

// birthNote is named for the fork's id. Its JSON is part of the store's format.
type birthNote struct {
	// Draft is its checkout, under a name that nothing of the user's has.
	Draft    string          `json:"draft,omitempty"`
	Checkout *store.Checkout `json:"checkout,omitempty"`
}

func (m *Manager) birthNotes() string { return filepath.Join(string(m.Home), "forking") }

func (m *Manager) noteBirth(f *fork) error {
	data, err := json.Marshal(f.note)
	if err := errors.Join(err, os.MkdirAll(m.birthNotes(), 0o700)); err != nil {
		return err
	}
	path := filepath.Join(m.birthNotes(), f.record.ID)
	if f.note.Draft == "" {
		// A power cut can then leave only a copy of the logs, which is not worth a sync.
		return os.WriteFile(path, data, 0o600)
	}
	return durable.WriteFile(path, data)
}

// placeCheckout replaces only an empty folder. If it fails, the checkout is still a draft.
func (n birthNote) placeCheckout(workspace string) error {
	if n.Draft == "" {
		return nil
	}
	if err := syscall.Rename(n.Draft, workspace); err != nil {
		return &os.PathError{Op: "make", Path: workspace, Err: err}
	}
	if err := durable.SyncDir(filepath.Dir(workspace)); err != nil {
		return errors.Join(err, os.Rename(workspace, n.Draft))
	}
	return nil
}

// endBirth frees what was made for a fork and has not become its own.
func (m *Manager) endBirth(id string, n birthNote) {
	var err error
	if n.Draft != "" {
		for _, path := range []string{n.Draft, n.Draft + ".links"} {
			err = errors.Join(err, (&mirror.Mirror{To: path}).Discard())
		}
		m.releaseBaseline(*n.Checkout)
	}
	if _, unborn := m.find(id); unborn != nil {
		err = errors.Join(err, os.RemoveAll(m.Home.Processes(id)))
	}
	if err == nil {
		err = os.RemoveAll(filepath.Join(m.birthNotes(), id))
	}
	if err != nil {
		slog.Warn("clear up after a fork", "sandbox", id, "error", err)
	}
}

// finishBirths deals with the notes that an earlier host left.
func (m *Manager) finishBirths() {
	entries, _ := os.ReadDir(m.birthNotes())
	for _, entry := range entries {
		var n birthNote
		// Nothing is made until the note is whole.
		if data, _ := os.ReadFile(filepath.Join(m.birthNotes(), entry.Name())); json.Unmarshal(data, &n) != nil || n.Checkout == nil {
			n = birthNote{}
		}
		if s, err := m.find(entry.Name()); err == nil {
			if r := m.recordOf(s); r.State == api.Creating && !m.stillborn(r) {
				if err := n.placeCheckout(r.Workspace); err != nil && !errors.Is(err, fs.ErrNotExist) {
					slog.Warn("put a fork's checkout in its place", "sandbox", r.Name, "error", err)
				}
			}
		}
		m.endBirth(entry.Name(), n)
	}
}

// stillborn reports whether r is a fork whose host died before it had its disk.
func (m *Manager) stillborn(r store.Sandbox) bool {
	if r.State != api.Creating || r.ForkOf == "" {
		return false
	}
	_, err := m.Engines.Of(r.ID).Disk(r.ID)
	return errors.Is(err, fs.ErrNotExist)
}
