// Package logfile keeps the end of a long stream of bytes in a folder.
//
// A log is a few segments, each named for the offset of its first byte. So a reader in
// any process can carry on from where it was, and can tell how much it has missed.
package logfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	segmentSize = 1 << 20
	// With the newest nearly empty, a log keeps one segment fewer than this.
	maxSegments = 5
)

// Log is the path of a log's folder. One goroutine at a time may append.
type Log string

func (l Log) segment(start int64) string {
	return filepath.Join(string(l), strconv.FormatInt(start, 10))
}

func (l Log) starts() (starts []int64) {
	entries, _ := os.ReadDir(string(l))
	for _, entry := range entries {
		if start, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts
}

// Writer appends to a log.
type Writer struct {
	log        Log
	file       *os.File // the newest segment, if it is open
	start, end int64
}

// Writer finds the end of the log.
func (l Log) Writer() *Writer {
	w := &Writer{log: l}
	if starts := l.starts(); len(starts) > 0 {
		w.start = starts[len(starts)-1]
		if info, err := os.Stat(l.segment(w.start)); err == nil {
			w.end = info.Size()
		}
		w.end += w.start
	}
	return w
}

// End returns the offset after the last byte written.
func (w *Writer) End() int64 { return w.end }

// WriteAt adds the part of data that is past the end. A gap before it stays a gap.
func (w *Writer) WriteAt(data []byte, offset int64) (err error) {
	if seen := w.end - offset; seen > 0 {
		data, offset = data[min(seen, int64(len(data))):], w.end
	}
	if len(data) == 0 {
		return nil
	}
	if offset > w.end || w.end-w.start >= segmentSize {
		w.Close()
		w.start, w.end = offset, offset
		starts := w.log.starts()
		for _, start := range starts[:max(0, len(starts)-maxSegments+1)] {
			_ = os.Remove(w.log.segment(start))
		}
	}
	if w.file == nil {
		if err := os.MkdirAll(string(w.log), 0o700); err != nil {
			return err
		}
		if w.file, err = os.OpenFile(w.log.segment(w.start), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return err
		}
	}
	n, err := w.file.Write(data)
	w.end += int64(n)
	return err
}

// Close frees the writer's descriptor until the next write.
func (w *Writer) Close() {
	if w.file != nil {
		_ = w.file.Close()
		w.file = nil
	}
}

// Start returns the offset of the first byte that is kept.
func (l Log) Start() int64 { return append(l.starts(), 0)[0] }

// Copy writes what the log holds from offset on, and returns the offset after that. It
// calls gap with the size of each part that is missing.
func (l Log) Copy(w io.Writer, offset int64, gap func(bytes int64) error) (int64, error) {
	for _, start := range l.starts() {
		f, err := os.Open(l.segment(start))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return offset, err
		}
		if start > offset {
			err, offset = gap(start-offset), start
		}
		if err == nil {
			var n int64
			n, err = io.Copy(w, io.NewSectionReader(f, offset-start, 2*segmentSize))
			offset += n
		}
		if err = errors.Join(err, f.Close()); err != nil {
			return offset, err
		}
	}
	return offset, nil
}
