package roster

import (
	"encoding/json"
	"os"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/store"
)

// savedScreen is a screen's file. Its JSON is part of the store's format.
type savedScreen struct {
	Time       time.Time `json:"time"`
	Text       string    `json:"text"`
	Scrollback string    `json:"scrollback"`
}

// keepScreen does not sync: a save of the sandbox's memory syncs the store's file system.
func (r *Roster) keepScreen(s *link.Screen) error {
	e := r.byID(s.ID)
	if e == nil || !e.IsSession() {
		return nil
	}
	e.screen = &savedScreen{time.Now().UTC(), s.Text, s.Scrollback}
	data, err := json.Marshal(e.screen)
	if err == nil {
		err = os.MkdirAll(r.dir, 0o700)
	}
	draft := r.dir + "/draft"
	if err == nil {
		err = os.WriteFile(draft, data, 0o600)
	}
	if err == nil {
		err = os.Rename(draft, r.path(e))
	}
	if err == nil {
		e.screen = nil
	}
	return err
}

// Screen returns a session's latest screen, if it has one.
func (r *Roster) Screen(p store.Process) (api.Screen, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.byID(p.ID)
	if e == nil {
		return api.Screen{}, false
	}
	saved := e.screen
	if saved == nil {
		data, _ := os.ReadFile(r.path(e))
		if json.Unmarshal(data, &saved) != nil || saved == nil {
			return api.Screen{}, false
		}
	}
	return api.Screen{Session: e.Request.Name, Cols: e.Size.Cols, Rows: e.Size.Rows, Text: saved.Text, Scrollback: saved.Scrollback, SavedAt: saved.Time}, true
}
