package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"lull/api"
	"lull/internal/logfile"
)

// A verdict is written at once. Its repeats are counted for a spell and written under the same
// time. Those beyond the first maxPerSpell that differ are only counted.
const (
	spell       = time.Second
	maxPerSpell = 200
)

// Log is one sandbox's verdicts, as lines of JSON. It keeps the last 4 to 5 MiB.
type Log struct {
	files logfile.Log

	mu      sync.Mutex
	writer  *logfile.Writer
	spell   map[api.Verdict]tally // nil between spells
	changed chan struct{}         // nil unless someone follows
	closed  bool
}

func newLog(dir string) *Log { return &Log{files: logfile.Log(filepath.Join(dir, "log"))} }

// tally is a verdict of this spell.
type tally struct {
	first     time.Time
	unwritten int
}

func (l *Log) add(v api.Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spell == nil {
		l.spell = map[api.Verdict]tally{}
		time.AfterFunc(spell, l.endSpell)
	}
	t, seen := l.spell[v]
	if !seen && len(l.spell) >= maxPerSpell {
		v = api.Verdict{Allowed: v.Allowed, Protocol: "other", Reason: fmt.Sprintf("not listed: over %d different verdicts in a second", maxPerSpell)}
		t, seen = l.spell[v]
	}
	if seen {
		t.unwritten++
	} else {
		t.first = time.Now().UTC()
		l.write(v, t.first, 1)
	}
	l.spell[v] = t
}

func (l *Log) write(v api.Verdict, at time.Time, count int) {
	if l.closed {
		return
	} else if l.writer == nil {
		l.writer = l.files.Writer()
	}
	v.Time, v.Count = at, count
	line, _ := json.Marshal(v)
	// A full disk does not stop the network. The first newline ends any line that it tore.
	_ = l.writer.WriteAt(fmt.Appendf(nil, "\n%s\n", line), l.writer.End())
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Flush writes the repeats that have been counted.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
}

func (l *Log) flush() {
	for v, t := range l.spell {
		if t.unwritten > 0 {
			l.write(v, t.first, t.unwritten)
			l.spell[v] = tally{first: t.first}
		}
	}
	if l.writer != nil {
		l.writer.Close()
	}
}

func (l *Log) endSpell() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.spell = nil
}

// Close is for a sandbox that is removed. Nothing more is written, and followers end.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Read gives each the entries that are kept, the oldest first, in batches. With follow it
// goes on until ctx ends or the log is closed.
func (l *Log) Read(ctx context.Context, follow bool, each func([]api.Verdict) error) error {
	l.Flush()
	for offset := l.files.Start(); ; {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed, closed := l.changed, l.closed
		var text bytes.Buffer
		var err error
		offset, err = l.files.Copy(&text, offset, func(int64) error { return nil })
		l.mu.Unlock()
		if err == nil {
			err = each(parseLog(text.Bytes()))
		}
		if err != nil || !follow || closed {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// parseLog adds each count of repeats to the entry that it repeats.
func parseLog(text []byte) []api.Verdict {
	entries, places := []api.Verdict{}, map[api.Verdict]int{}
	for line := range bytes.Lines(text) {
		var v api.Verdict
		if len(line) == 1 || json.Unmarshal(line, &v) != nil {
			continue
		}
		count := v.Count
		v.Count = 0
		if _, seen := places[v]; !seen {
			places[v], entries = len(entries), append(entries, v)
		}
		entries[places[v]].Count += count
	}
	return entries
}
