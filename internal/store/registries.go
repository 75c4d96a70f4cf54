package store

import "database/sql"

// Registries returns what has been learned of package registries, by its source. Package
// registries gives the bytes their meaning.
func (s *Store) Registries() (map[string][]byte, error) {
	records := map[string][]byte{}
	_, err := query(s, func(rows *sql.Rows, source *string) error {
		var record []byte
		err := rows.Scan(source, &record)
		records[*source] = record
		return err
	}, "SELECT source, record FROM registries")
	return records, err
}

// PutRegistries records what one source has told.
func (s *Store) PutRegistries(source string, record []byte) error {
	return s.write(change{do("INSERT OR REPLACE INTO registries VALUES (?, ?)", source, string(record))}, false)
}
