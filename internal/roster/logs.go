package roster

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"lull/internal/logfile"
	"lull/internal/store"
	"lull/internal/units"
)

func (r *Roster) writer(e *entry) *logfile.Writer {
	if e.log == nil {
		e.log = logfile.Log(r.path(e)).Writer()
	}
	return e.log
}

func (e *entry) closeLog() {
	if e.log != nil {
		e.log.Close()
	}
}

// LogEnd returns the offset at which p's next output belongs.
func (r *Roster) LogEnd(p store.Process) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byID(p.ID); e != nil && !e.IsSession() {
		return r.writer(e).End()
	}
	return 0
}

// CopyLog writes p's log, or its last tail lines if tail is not negative. With follow it
// goes on until p has ended for good. A line marks each part that has been dropped.
func (r *Roster) CopyLog(ctx context.Context, w io.Writer, p store.Process, tail int, follow bool) (err error) {
	log := logfile.Log(r.path(&entry{Process: p}))
	gap := func(w io.Writer) func(int64) error {
		return func(bytes int64) error {
			_, err := fmt.Fprintf(w, "\n[lull: %s of output is not kept]\n", units.FormatBytes(bytes))
			return err
		}
	}
	var offset int64
	if tail >= 0 {
		var all bytes.Buffer
		if offset, err = log.Copy(&all, log.Start(), gap(&all)); err == nil {
			_, err = w.Write(LastLines(all.Bytes(), tail))
		}
	}
	for more := true; more && err == nil; {
		r.mu.Lock()
		e, changed := r.byID(p.ID), r.nextChange()
		more = follow && e != nil && e.State.Alive()
		r.mu.Unlock()
		if offset, err = log.Copy(w, offset, gap(w)); more && err == nil {
			select {
			case <-changed:
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
	}
	return err
}

// LastLines returns the last n lines of text, or all of it if n is negative.
func LastLines(text []byte, n int) []byte {
	if n < 0 {
		return text
	}
	start := len(text)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}
