package store

import (
	"context"
	"fmt"

	"lull/api"
)

// migrations takes a database from each version to the next. Entries are only
// ever added: a store of any age must open.
var migrations = []string{`
CREATE TABLE sandboxes (
	id     TEXT PRIMARY KEY,
	name   TEXT NOT NULL,
	state  TEXT NOT NULL,
	record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX sandbox_names ON sandboxes (name) WHERE state != 'deleted';
CREATE TABLE history (
	sandbox    TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	time       INTEGER NOT NULL,
	from_state TEXT NOT NULL,
	to_state   TEXT NOT NULL,
	reason     TEXT NOT NULL,
	actor      TEXT NOT NULL
) STRICT;
CREATE INDEX history_by_sandbox ON history (sandbox);
CREATE TABLE boots (
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	serial  INTEGER NOT NULL,
	record  TEXT NOT NULL,
	PRIMARY KEY (sandbox, serial)
) STRICT, WITHOUT ROWID;
CREATE TABLE images (
	build    TEXT PRIMARY KEY,
	name     TEXT NOT NULL,
	bytes    INTEGER NOT NULL,
	built_at INTEGER NOT NULL
) STRICT;
CREATE TABLE settings (
	key   TEXT PRIMARY KEY,
	value TEXT NOT NULL
) STRICT;
`, `
CREATE TABLE processes (
	id      TEXT PRIMARY KEY,
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	request TEXT NOT NULL,
	status  TEXT NOT NULL
) STRICT;
CREATE INDEX processes_by_sandbox ON processes (sandbox);
`, `
CREATE TABLE secrets (
	kind       TEXT NOT NULL,
	name       TEXT NOT NULL,
	record     TEXT NOT NULL,
	sealed     BLOB NOT NULL,
	is_default INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (kind, name)
) STRICT;
CREATE TABLE grants (
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	kind    TEXT NOT NULL,
	name    TEXT NOT NULL,
	random  TEXT NOT NULL,
	PRIMARY KEY (sandbox, kind, name),
	FOREIGN KEY (kind, name) REFERENCES secrets ON DELETE CASCADE
) STRICT;
CREATE TABLE registries (
	source TEXT PRIMARY KEY,
	record TEXT NOT NULL
) STRICT;
`, `
ALTER TABLE images ADD COLUMN record TEXT NOT NULL DEFAULT '{}';
UPDATE images SET record = json_object('kind', 'built_in', 'layers', json_array(build), 'baked', build,
	'config', json_object('env', json_array('LANG=C.UTF-8', 'DEBIAN_FRONTEND=noninteractive')));
CREATE TABLE processes_by_two_keys (
	id      TEXT NOT NULL,
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	request TEXT NOT NULL,
	status  TEXT NOT NULL,
	PRIMARY KEY (sandbox, id)
) STRICT;
INSERT INTO processes_by_two_keys SELECT * FROM processes ORDER BY rowid;
DROP TABLE processes;
ALTER TABLE processes_by_two_keys RENAME TO processes;
CREATE TABLE points (
	id      TEXT PRIMARY KEY,
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	record  TEXT NOT NULL
) STRICT;
CREATE TABLE projects (
	sandbox TEXT PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
	folder  TEXT NOT NULL,
	record  TEXT NOT NULL
) STRICT;
`, messagesSchema + usageSchema}

// migrate applies all that are due in one transaction, so that two processes
// cannot both do it and a crash leaves the old version whole.
func (s *Store) migrate(all []string) error {
	var version int
	if err := s.db.QueryRow("PRAGMA user_version").Scan(&version); err != nil || version == len(all) {
		return err
	}
	tx, err := s.db.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(all) {
		return api.Errorf(api.CodeUnsupported, "a newer Lull has used this store (format %d; this one knows up to %d)", version, len(all)).
			WithHint("install the newer Lull, or set LULL_HOME to another folder")
	}
	for _, migration := range append(all[version:len(all):len(all)], fmt.Sprintf("PRAGMA user_version = %d", len(all))) {
		if _, err := tx.Exec(migration); err != nil {
			return err
		}
	}
	return tx.Commit()
}
