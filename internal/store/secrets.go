package store

import (
	"database/sql"
)

// SecretID names a secret or an account. The two kinds have separate names.
type SecretID struct{ Kind, Name string }

// Secret is what is kept of a secret or an account. Package vault gives the bytes their meaning.
type Secret struct {
	SecretID
	Record, Sealed []byte
	// Default is read, but only SetDefaultSecret changes it.
	Default bool
}

// Grant lets a sandbox use a secret. It goes with either of them.
type Grant struct {
	SecretID
	// Random is the part of the placeholder that is the grant's own.
	Random string
}

// Secrets returns every secret and account.
func (s *Store) Secrets() ([]Secret, error) {
	return query(s, func(rows *sql.Rows, v *Secret) error {
		return rows.Scan(&v.Kind, &v.Name, &v.Record, &v.Sealed, &v.Default)
	}, "SELECT kind, name, record, sealed, is_default FROM secrets")
}

// PutSecret durably adds or replaces a secret. Its grants stay.
func (s *Store) PutSecret(v Secret) error {
	return s.write(change{do(`INSERT INTO secrets (kind, name, record, sealed) VALUES (?1, ?2, ?3, ?4)
		ON CONFLICT (kind, name) DO UPDATE SET record = ?3, sealed = ?4`, v.Kind, v.Name, string(v.Record), v.Sealed)}, true)
}

// DropSecret durably removes a secret and its grants.
func (s *Store) DropSecret(id SecretID) error {
	return s.write(change{do("DELETE FROM secrets WHERE kind = ? AND name = ?", id.Kind, id.Name)}, true)
}

// SetDefaultSecret durably makes id the only default, or leaves none if there is no such secret.
func (s *Store) SetDefaultSecret(id SecretID) error {
	return s.write(change{do("UPDATE secrets SET is_default = (kind = ? AND name = ?)", id.Kind, id.Name)}, true)
}

// Grants returns the grants by sandbox id, each list in the order that it was put.
func (s *Store) Grants() (map[string][]Grant, error) {
	grants := map[string][]Grant{}
	_, err := query(s, func(rows *sql.Rows, g *Grant) error {
		var sandbox string
		err := rows.Scan(&sandbox, &g.Kind, &g.Name, &g.Random)
		grants[sandbox] = append(grants[sandbox], *g)
		return err
	}, "SELECT sandbox, kind, name, random FROM grants ORDER BY rowid")
	return grants, err
}

func dropGrants(sandbox string) statement { return do("DELETE FROM grants WHERE sandbox = ?", sandbox) }

// PutGrants durably replaces a sandbox's grants.
func (s *Store) PutGrants(sandbox string, grants []Grant) error {
	c := change{dropGrants(sandbox)}
	for _, g := range grants {
		c = append(c, do("INSERT INTO grants VALUES (?, ?, ?, ?)", sandbox, g.Kind, g.Name, g.Random))
	}
	return s.write(c, true)
}

// DropGrants records that a sandbox which is being removed has no grants. On a full disk
// it fails, but that is written as soon as there is room.
func (s *Store) DropGrants(sandbox string) error { return s.report(change{dropGrants(sandbox)}, false) }
