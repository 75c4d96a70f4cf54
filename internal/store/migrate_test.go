package store

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"lull/api"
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

func TestAStoreOfFormat4GainsUsageAndABoundOnItsHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	old := &Store{db: Must(sql.Open("sqlite", path))}
	OK(t, old.migrate(migrations[:4]))
	Must(old.db.Exec(`INSERT INTO sandboxes VALUES ('a', 'a', 'hibernated', '{"cpus": 3}'), ('b', 'b', 'stopped', '{}');
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
		INSERT INTO history SELECT iif(i % 100, 'a', 'b'), i, '', 'running', i, 'host' FROM n`))
	OK(t, old.Close())

	s := Must(Open(path))
	Equal(t, len(Must(s.History("a"))), 2970)
	Equal(t, fmt.Sprint(Must(s.Usage("", "")), Must(s.Timings()), Must(s.LastBeat()).IsZero()), "[] map[] true")
	r := Must(s.Sandboxes())[0]
	r.Accrued = []api.Usage{{Day: "2027-01-01", ID: "a", Name: "a", CPUHours: 1}, {Day: "2027-01-02", ID: "a", Name: "a", DiskGiBHours: 2}}
	for range HistorySlack {
		r.Moves++
		OK(t, s.Move(r, api.Transition{Reason: "new"}, false))
	}
	history := Must(s.History("a"))
	Equal(t, fmt.Sprintln(len(history), history[0].Reason, history[1].Reason, history[HistoryKept].Reason), "1001 1 2091 new\n")
	Equal(t, len(Must(s.History("b"))), 30)

	OK(t, s.Drop([]string{"a"}))
	Equal(t, fmt.Sprint(Must(s.Usage("a", ""))), "[{2027-01-01 a a 100 0 0} {2027-01-02 a a 0 0 200}]")
	OK(t, s.DropUsage("2027-01-02"))
	Equal(t, len(Must(s.Usage("", ""))), 1)
	OK(t, s.Close())
}
