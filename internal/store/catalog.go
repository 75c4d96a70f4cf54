package store

import "database/sql"

// PutSetting durably records a setting.
func (s *Store) PutSetting(key, value string) error {
	return s.write(change{do("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)}, true)
}

// Settings returns the settings that have been set.
func (s *Store) Settings() (map[string]string, error) {
	values := map[string]string{}
	_, err := query(s, func(rows *sql.Rows, key *string) error {
		var value string
		err := rows.Scan(key, &value)
		values[*key] = value
		return err
	}, "SELECT key, value FROM settings")
	return values, err
}
