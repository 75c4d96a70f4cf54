package gitguard

import (
	"bytes"
	"errors"
	"slices"
)

// Writer writes a file that must pass a check at every moment. It only appends,
// so that no reader can see parts of two texts.
type Writer struct {
	guard *Guard
	path  string
	rule  rule
	// held is the end of the last write, which may pass with more after it. It belongs at heldAt.
	held   []byte
	heldAt int64

	// scan is of an index, and holds while the guard's count of emptied files is emptied.
	scan    indexScan
	emptied uint64
}

var errRewritten = errors.New("git's files may only be added to, or replaced whole as `git config` does")

func (g *Guard) writer(p string, r rule) *Writer {
	if r.check == nil {
		return nil
	}
	return &Writer{guard: g, path: p, rule: r}
}

// blockSize divides the offsets at which programs that copy files cut them.
const blockSize = 512

// WriteAt calls write with what may be added to the file, which is now at p.
func (w *Writer) WriteAt(p string, data []byte, offset uint64, write func(data []byte, offset int64) error) (err error) {
	if len(data) == 0 {
		return nil
	}
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	size, held := int64(g.stampOf(p).size), w.held
	if w.held = nil; w.heldAt != size {
		held = nil
	}
	data = slices.Concat(held, data)
	var passed []byte
	switch {
	case offset != uint64(size)+uint64(len(held)):
		err = errRewritten
	case size+int64(len(data)) > w.rule.limit():
		err = errTooLarge
	case w.rule.index:
		passed, err = w.addToIndex(p, size, data)
	default:
		passed, err = w.addToText(p, data)
	}
	if err != nil {
		return g.refuse(p, err)
	}
	w.held, w.heldAt = bytes.Clone(data[len(passed):]), size+int64(len(passed))
	return write(passed, size)
}

// addToText returns what to write now in place of the start of data.
func (w *Writer) addToText(p string, data []byte) ([]byte, error) {
	current, err := w.guard.read(p, maxChecked)
	if err != nil {
		return nil, err
	}
	pass := func(data []byte) ([]byte, error) {
		text := slices.Concat(current, data)
		if err := w.rule.check(p, w.guard.vouchedAt(p), text); err != nil {
			return nil, err
		}
		if !bytes.HasPrefix(text, current) {
			return nil, errRewritten
		}
		return text[len(current):], nil
	}
	passed, err := pass(data)
	// The cut may fall in a line.
	if lines := data[:bytes.LastIndexByte(data, '\n')+1]; err != nil && (len(current)+len(data))%blockSize == 0 && len(lines) < len(data) {
		if len(lines) == 0 {
			return nil, nil
		}
		return pass(lines)
	}
	return passed, err
}

// Close reports an end that was never written.
func (w *Writer) Close() {
	if len(w.held) > 0 {
		_ = w.guard.refuse(w.path, errors.New("its end did not pass"))
	}
}
