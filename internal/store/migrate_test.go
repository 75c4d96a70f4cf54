package store

import (
	"database/sql"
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

func TestAStoreOfEachVersionOpensWhole(t *testing.T) {
	for version := 1; version <= len(migrations); version++ {
		path := filepath.Join(t.TempDir(), "db")
		old := &Store{db: Must(sql.Open("sqlite", path))}
		OK(t, old.migrate(migrations[:version]))
		Must(old.db.Exec(`INSERT INTO sandboxes VALUES ('id', 'name', 'hibernated', '{"cpus": 3}')`))
		kept := 0
		if version >= 2 {
			Must(old.db.Exec(`INSERT INTO processes VALUES ('z', 'id', '{"name": "web"}', '{"pid": 9}')`))
			kept++
		}
		if version < 4 {
			Must(old.db.Exec(`INSERT INTO images VALUES ('build', 'lab', 7, 1)`))
		}
		OK(t, old.Close())
		s := Must(Open(path))
		Equal(t, Must(s.Sandboxes())[0].CPUs, 3)
		OK(t, s.AddProcesses([]Process{{ID: "p", Sandbox: "id"}}, true))
		processes := Must(s.Processes())["id"]
		Equal(t, fmt.Sprint(len(processes), processes[0].PID), fmt.Sprint(kept+1, kept*9))
		if images := Must(s.Images()); version < 4 {
			Equal(t, fmt.Sprint(images[0].Layers, images[0].Baked, images[0].Config.Env), "[build]build[LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive]")
		}
		OK(t, s.Close())
	}
}
