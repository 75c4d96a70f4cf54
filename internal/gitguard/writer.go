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
	check check
	// held is the start of a line that may yet pass, and which belongs at heldAt.
	held   []byte
	heldAt int
}

var errRewritten = errors.New("git's files may only be added to, or replaced whole as `git config` does")

func (g *Guard) writer(p string, r rule) *Writer {
	if r.check == nil {
		return nil
	}
	return &Writer{guard: g, path: p, check: r.check}
}

// blockSize divides the offsets at which programs that copy files cut them.
const blockSize = 512

// WriteAt calls write with what may be added to the file, which is now at p.
func (w *Writer) WriteAt(p string, data []byte, offset uint64, write func(data []byte, offset int64) error) error {
	if len(data) == 0 {
		return nil
	}
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	current, err := g.read(p)
	if err != nil {
		return g.refuse(p, err)
	}
	if w.heldAt != len(current) {
		w.held = nil
	}
	text := slices.Concat(current, w.held, data)
	w.held = nil
	switch {
	case offset != uint64(len(text)-len(data)):
		err = errRewritten
	case len(text) > maxChecked:
		err = errTooLarge
	default:
		if err = w.pass(p, current, text); err != nil && len(text)%blockSize == 0 && text[len(text)-1] != '\n' {
			whole := max(len(current), bytes.LastIndexByte(text, '\n')+1)
			if w.held, w.heldAt = text[whole:], whole; whole == len(current) {
				return nil
			}
			text = text[:whole]
			err = w.pass(p, current, text)
		}
	}
	if err != nil {
		w.held = nil
		return g.refuse(p, err)
	}
	return write(text[len(current):], int64(len(current)))
}

// pass checks text, which starts with current.
func (w *Writer) pass(p string, current, text []byte) error {
	blanked := bytes.Clone(text)
	if err := w.check(p, w.guard.vouchedAt(p), blanked); err != nil {
		return err
	}
	if !bytes.HasPrefix(blanked, current) {
		return errRewritten
	}
	copy(text, blanked)
	return nil
}

// Close reports a last line that was never written.
func (w *Writer) Close() {
	if len(w.held) > 0 {
		_ = w.guard.refuse(w.path, errors.New("its last line did not pass"))
	}
}
