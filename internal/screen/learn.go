package screen

import "bytes"

// ColorQuery asks a real terminal for its foreground and background.
const ColorQuery = "\x1b]10;?" + stringEnd + "\x1b]11;?" + stringEnd

const answerStart = "\x1b]1"

// Learn returns a viewer's input without the answers to ColorQuery, and keeps
// them, so that Feed can answer a program that asks the same. The result may
// share input's memory, which is not changed.
//
// An answer that is cut short is held until the next call, unless it is cut
// within its first three bytes, which could be keys.
func (t *Terminal) Learn(input []byte) []byte {
	if len(t.answer) > 0 {
		input, t.answer = append(t.answer, input...), nil
	}
	var kept []byte
	for {
		start := bytes.Index(input, []byte(answerStart))
		if start < 0 && kept == nil {
			return input
		} else if start < 0 {
			return append(kept, input...)
		}
		kept, input = append(kept, input[:start]...), input[start:]
		n, unfinished := t.learnAnswer(input)
		if unfinished {
			t.answer = bytes.Clone(input)
			return kept
		}
		if n == 0 {
			kept, n = append(kept, answerStart...), len(answerStart)
		}
		input = input[n:]
	}
}

// learnAnswer returns the length of the answer that starts p, or 0 if there is none.
func (t *Terminal) learnAnswer(p []byte) (n int, unfinished bool) {
	const specStart = len("\x1b]10;")
	for which, start := range [...]string{"\x1b]10;rgb", "\x1b]11;rgb"} {
		if n = min(len(p), len(start)); !hasPrefix(p, start[:n]) {
			continue
		}
		for n < len(p) && n < specStart+maxColorSpec && consistsOf(p[n:n+1], ":/") {
			n++
		}
		for _, end := range [...]string{"\a", stringEnd} {
			if hasPrefix(p[n:], end) {
				t.palette.learned[which] = string(p[specStart:n])
				return n + len(end), false
			}
		}
		return 0, n == len(p) || string(p[n:]) == "\x1b"
	}
	return 0, false
}
