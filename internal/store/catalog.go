package store

import (
	"database/sql"
	"time"

	"lull/api"
)

// AddImage durably records a build of an image.
func (s *Store) AddImage(image api.Image) error {
	return s.write(change{do("INSERT INTO images VALUES (?, ?, ?, ?)", image.Build, image.Name, image.Bytes, image.BuiltAt.UnixNano())}, true)
}

// Images returns every build of every image, the newest first.
func (s *Store) Images() ([]api.Image, error) {
	return query(s, func(rows *sql.Rows, image *api.Image) error {
		var nanos int64
		err := rows.Scan(&image.Build, &image.Name, &image.Bytes, &nanos)
		image.BuiltAt = time.Unix(0, nanos).UTC()
		return err
	}, "SELECT build, name, bytes, built_at FROM images ORDER BY rowid DESC")
}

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
