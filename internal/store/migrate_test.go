package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	. "lull/internal/testkit"
)

func TestMigrationsAreAllOrNothingAndANewerStoreIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a ?#% b.db")
	s := Must(Open(path))
	_, err := s.db.Exec("INSERT INTO settings VALUES ('key', 'old')")
	OK(t, err)
	value := func() (v string) {
		OK(t, s.db.QueryRow("SELECT value FROM settings").Scan(&v))
		return v
	}
	next := append(slices.Clone(migrations), "UPDATE settings SET value = value || ', migrated'")
	Contains(t, fmt.Sprint(s.migrate(append(slices.Clone(next), "not SQL"))), "syntax error")
	Equal(t, value(), "old")
	OK(t, s.migrate(next))
	OK(t, s.migrate(next))
	Equal(t, value(), "old, migrated")
	OK(t, s.Close())
	_, err = Open(path)
	Contains(t, fmt.Sprint(err), "a newer Lull has used this store")
}
