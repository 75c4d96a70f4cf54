package screen

import "io"

// Writer returns a writer that filters what it is given on its way to w.
func (g *Guard) Writer(w io.Writer) io.Writer { return &guardWriter{guard: g, to: w} }

type guardWriter struct {
	guard *Guard
	to    io.Writer
	buf   []byte
}

func (w *guardWriter) Write(p []byte) (int, error) {
	if w.buf = w.guard.Filter(w.buf[:0], p); len(w.buf) > 0 {
		if _, err := w.to.Write(w.buf); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
