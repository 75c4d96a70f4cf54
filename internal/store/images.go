package store

import (
	"database/sql"
	"encoding/json"
	"time"

	"lull/api"
)

// Image is one build of an image. Its JSON is part of the store's format.
type Image struct {
	Build   string    `json:"-"`
	Name    string    `json:"-"`
	Bytes   int64     `json:"-"` // of all its layers
	BuiltAt time.Time `json:"-"`

	Kind   api.ImageKind   `json:"kind"`
	Layers []string        `json:"layers"` // the lowest first
	Config api.ImageConfig `json:"config"`
	// Source tells what it was made from: a manifest's digest, or the hash of a step or a recipe.
	Source string `json:"source,omitempty"`
	// Removed is set once its name no longer stands for it.
	Removed bool `json:"removed,omitempty"`

	// An image that is made from another inherits the rest.

	// Baked is the build of the built-in image under it, whose registries are known.
	Baked string `json:"baked,omitempty"`
	Agent *Agent `json:"agent,omitempty"`
}

// AddImage durably records a build of an image.
func (s *Store) AddImage(image Image) error { return s.ChangeImages([]Image{image}, nil) }

// ChangeImages durably adds or updates some builds, and drops others, all at once.
func (s *Store) ChangeImages(put, drop []Image) error {
	var c change
	for _, image := range put {
		c = append(c, do("INSERT INTO images VALUES (?, ?, ?, ?, ?) ON CONFLICT (build) DO UPDATE SET record = excluded.record",
			image.Build, image.Name, image.Bytes, image.BuiltAt.UnixNano(), asJSON(image)))
	}
	for _, image := range drop {
		c = append(c, do("DELETE FROM images WHERE build = ?", image.Build))
	}
	return s.write(c, true)
}

// Images returns every build of every image, the oldest first.
func (s *Store) Images() ([]Image, error) {
	return query(s, func(rows *sql.Rows, image *Image) error {
		var nanos int64
		var record []byte
		if err := rows.Scan(&image.Build, &image.Name, &image.Bytes, &nanos, &record); err != nil {
			return err
		}
		image.BuiltAt = time.Unix(0, nanos).UTC()
		return json.Unmarshal(record, image)
	}, "SELECT build, name, bytes, built_at, record FROM images ORDER BY rowid")
}
