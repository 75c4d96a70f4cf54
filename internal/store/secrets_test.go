package store

import (
	"database/sql"
	"path/filepath"
	"testing"

	. "lull/internal/testkit"
)

func TestAVersion2StoreOpensWholeAndTakesSecrets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	old := &Store{db: Must(sql.Open("sqlite", path))}
	OK(t, old.migrate(migrations[:2]))
	Must(old.db.Exec(`INSERT INTO sandboxes VALUES ('id', 'name', 'hibernated', '{"cpus": 3}');
		INSERT INTO history VALUES ('id', 1, '', 'creating', 'user_create', 'me');
		INSERT INTO boots VALUES ('id', 1, '{"kind": "start"}');
		INSERT INTO images VALUES ('build', 'lab', 7, 1);
		INSERT INTO settings VALUES ('key', 'value')`))
	OK(t, old.AddProcesses([]Process{{ID: "p", Sandbox: "id"}}, true))
	OK(t, old.Close())

	s := Must(Open(path))
	defer func() { OK(t, s.Close()) }()
	Equal(t, Must(s.Sandboxes())[0].CPUs, 3)
	Equal(t, Must(s.History("id"))[0].Actor, "me")
	Equal(t, Must(s.Boots("id"))[0].Kind, "start")
	Equal(t, Must(s.Images())[0].Bytes, 7)
	Equal(t, Must(s.Settings())["key"], "value")
	Equal(t, Must(s.Processes())["id"][0].ID, "p")

	secret := Secret{SecretID: SecretID{"secret", "A"}, Record: []byte("{}"), Sealed: []byte{1}}
	grant := Grant{secret.SecretID, "random"}
	OK(t, s.PutSecret(secret))
	OK(t, s.PutGrants("id", []Grant{grant}))
	OK(t, s.PutSecret(secret))
	Equal(t, Must(s.Grants())["id"][0], grant)
	OK(t, s.DropSecret(secret.SecretID))
	Equal(t, len(Must(s.Grants())), 0)
}
