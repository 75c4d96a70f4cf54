// Package store keeps a store's records in SQLite.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"sync"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Store is an open database. Its methods may be called concurrently.
type Store struct {
	db *sql.DB

	mu sync.Mutex
	// unwritten holds accounts of what has already happened that a full or failing disk
	// refused. Each later write tries them first.
	unwritten []change
}

// change is the statements of one transaction.
type change []statement

type statement struct {
	query string
	args  []any
}

func do(query string, args ...any) statement { return statement{query, args} }

// Open opens the database at path, making or upgrading it as needed.
func Open(path string) (*Store, error) {
	// SQLite gives its other files the permissions of this one.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = f.Close()
	}
	options := "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_pragma=foreign_keys(on)"
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &Store{db: db}
	if err := s.migrate(migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, asNoSpace(err)), db.Close())
	}
	return s, nil
}

// Close makes a last try at what is unwritten, and closes the database.
func (s *Store) Close() error { return errors.Join(s.write(nil, false), s.db.Close()) }

// write commits c, or changes nothing. If synced, c outlives a power cut;
// otherwise it outlives the process, and the next synced write covers it.
func (s *Store) write(c change, synced bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(c, synced)
}

// report is write for something that is true whether or not it can be recorded.
// If it fails, c is kept and written later.
func (s *Store) report(c change, synced bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.commit(c, synced)
	if diskFailed(err) {
		s.unwritten = append(s.unwritten, c)
	}
	return err
}

func (s *Store) commit(c change, synced bool) (err error) {
	if synced {
		if _, err := s.db.Exec("PRAGMA synchronous = full"); err != nil {
			return err
		}
		defer func() { _, _ = s.db.Exec("PRAGMA synchronous = normal") }()
	}
	tx, err := s.db.BeginTx(context.Background(), nil)
	if err != nil {
		return asNoSpace(err)
	}
	defer func() { _ = tx.Rollback() }()
	for _, st := range slices.Concat(s.unwritten...) {
		// One that the database refuses must not hold up all later writes.
		if _, err := tx.Exec(st.query, st.args...); diskFailed(asNoSpace(err)) {
			return asNoSpace(err)
		}
	}
	for _, st := range c {
		if _, err := tx.Exec(st.query, st.args...); err != nil {
			return asNoSpace(err)
		}
	}
	if err := tx.Commit(); err != nil {
		return asNoSpace(err)
	}
	s.unwritten = nil
	return nil
}

func diskFailed(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == sqlite3.SQLITE_IOERR || errors.Is(err, syscall.ENOSPC)
}

func asNoSpace(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && (e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) {
		return syscall.ENOSPC
	}
	return err
}

// query calls scan for each row. It never returns a nil slice.
func query[T any](s *Store, scan func(*sql.Rows, *T) error, text string, args ...any) ([]T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unwritten) > 0 {
		_ = s.commit(nil, false)
	}
	rows, err := s.db.Query(text, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	all := []T{}
	for rows.Next() {
		var v T
		if err := scan(rows, &v); err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}
