package store

import (
	"database/sql"
	"encoding/json"

	"lull/api"
)

// Projects returns the records of one folder's sandboxes, or of all if folder is empty, the oldest
// first. One that cannot be read says that nothing was applied.
func (s *Store) Projects(folder string) ([]api.Project, error) {
	return query(s, func(rows *sql.Rows, p *api.Project) error {
		var record []byte
		err := rows.Scan(&p.Sandbox, &p.Folder, &record)
		if whole := *p; err == nil && json.Unmarshal(record, &whole) == nil {
			*p = whole
		}
		return err
	}, "SELECT sandbox, folder, record FROM projects WHERE ?1 IN ('', folder) ORDER BY rowid", folder)
}

// PutProject durably adds or replaces a sandbox's project record.
func (s *Store) PutProject(p api.Project) error {
	return s.write(change{do("INSERT INTO projects VALUES (?1, ?2, ?3) ON CONFLICT (sandbox) DO UPDATE SET folder = ?2, record = ?3", p.Sandbox, p.Folder, asJSON(p))}, true)
}
