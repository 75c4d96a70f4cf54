package store

import (
	"database/sql"
	"encoding/json"

	"lull/api"
	"lull/internal/link"
)

const messagesSchema = `
CREATE TABLE messages (
	sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	id      INTEGER NOT NULL,
	key     TEXT NOT NULL,
	open    INTEGER NOT NULL,
	size    INTEGER NOT NULL,
	record  TEXT NOT NULL,
	PRIMARY KEY (sandbox, id),
	UNIQUE (sandbox, key)
) STRICT;
CREATE INDEX open_messages ON messages (sandbox, id) WHERE open;
`

// A sandbox keeps its newest messages within both of these, and any that are open.
const (
	maxMessages     = 2000
	maxMessageBytes = 16 << 20
)

// Message is what is kept of one. Its JSON is part of the store's format.
type Message struct {
	api.Message
	// Key is the name that the guest knows it by.
	Key string `json:"key"`
	// These say where one that was sent is to go: see link.Letter.
	Run     string      `json:"run,omitempty"`
	Process string      `json:"process,omitempty"`
	Manner  link.Manner `json:"manner,omitzero"`
}

// PutMessages durably adds or replaces messages, all or none, and drops the oldest if there are too many.
func (s *Store) PutMessages(sandbox string, messages ...Message) error {
	var c change
	for _, m := range messages {
		c = append(c, do("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?)", sandbox, m.ID, m.Key, m.Open(), len(m.Text), asJSON(m)))
	}
	return s.write(append(c, do(`DELETE FROM messages WHERE sandbox = ?1 AND NOT open AND id <= (
		SELECT max(id) FROM (SELECT id, count(*) OVER newer AS n, sum(size) OVER newer AS bytes FROM messages WHERE sandbox = ?1 WINDOW newer AS (ORDER BY id DESC))
		WHERE n > ?2 OR bytes > ?3)`, sandbox, maxMessages, maxMessageBytes)), true)
}

func (s *Store) messages(where string, args ...any) ([]Message, error) {
	return query(s, func(rows *sql.Rows, m *Message) error {
		var record []byte
		if err := rows.Scan(&record); err != nil {
			return err
		}
		return json.Unmarshal(record, m)
	}, "SELECT record FROM messages WHERE sandbox = ? AND "+where, args...)
}

// Messages returns a sandbox's messages after the given id, the oldest first.
func (s *Store) Messages(sandbox string, after int64) ([]Message, error) {
	return s.messages("id > ? ORDER BY id", sandbox, after)
}

// OpenMessages returns those that await delivery or a reply, the oldest first.
func (s *Store) OpenMessages(sandbox string) ([]Message, error) {
	return s.messages("open ORDER BY id", sandbox)
}

// MessageByKey returns the message that has key, or one with no id.
func (s *Store) MessageByKey(sandbox, key string) (Message, error) {
	return firstMessage(s.messages("key = ?", sandbox, key))
}

// LastMessage returns the newest message, or one with no id.
func (s *Store) LastMessage(sandbox string) (Message, error) {
	return firstMessage(s.messages("true ORDER BY id DESC LIMIT 1", sandbox))
}

func firstMessage(found []Message, err error) (Message, error) {
	if len(found) == 0 {
		return Message{}, err
	}
	return found[0], err
}
