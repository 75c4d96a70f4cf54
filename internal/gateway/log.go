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

// A verdict is written at once. Its repeats are counted for a spell and written as one entry,
// and so are those beyond the first maxPerSpell that differ.
const (
	spell       = time.Second
	maxPerSpell = 200
)

// Log is one sandbox's verdicts, as lines of JSON. It keeps the last 4 to 5 MiB.
type Log struct {
	files logfile.Log

	mu      sync.Mutex
	writer  *logfile.Writer
	repeats map[api.Verdict]int // nil between spells
	order   []api.Verdict
	changed chan struct{} // nil unless someone follows
	closed  bool
}

func newLog(dir string) *Log { return &Log{files: logfile.Log(filepath.Join(dir, "log"))} }

func (l *Log) add(v api.Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.repeats == nil {
		l.repeats = map[api.Verdict]int{}
		time.AfterFunc(spell, l.endSpell)
	}
	_, seen := l.repeats[v]
	listed := seen || len(l.repeats) < maxPerSpell
	if !listed {
		v = api.Verdict{Allowed: v.Allowed, Protocol: "other", Reason: fmt.Sprintf("not listed: over %d different verdicts in a second", maxPerSpell)}
		_, seen = l.repeats[v]
	}
	if !seen {
		l.order = append(l.order, v)
	}
	if seen || !listed {
		l.repeats[v]++
	} else {
		l.repeats[v] = 0
		l.write(v, 1)
	}
}

func (l *Log) write(v api.Verdict, count int) {
	if l.closed {
		return
	} else if l.writer == nil {
		l.writer = l.files.Writer()
	}
	v.Time, v.Count = time.Now().UTC(), count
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
	for _, v := range l.order {
		if count := l.repeats[v]; count > 0 {
			l.write(v, count)
			l.repeats[v] = 0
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
	l.repeats, l.order = nil, nil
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
		entries := []api.Verdict{}
		for line := range bytes.Lines(text.Bytes()) {
			var v api.Verdict
			if len(line) > 1 && json.Unmarshal(line, &v) == nil {
				entries = append(entries, v)
			}
		}
		if err == nil {
			err = each(entries)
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
