package screen

// The scrollback's limits. maxHistoryBytes is a power of two.
const (
	maxHistoryLines = 5000
	maxHistoryBytes = 2 << 20
)

// history is the scrollback: rows as appendRow encodes them, in two rings that
// grow as they are needed.
type history struct {
	data       []byte // byte n of all ever kept is at n % len(data)
	start, end uint64

	lines        []historyLine
	first, count int
	last         *historyLine // nil if count is 0
	total        uint64
}

type historyLine struct {
	size   uint32
	ending ending
}

// keep adds a row of the main screen to the scrollback. below is the row after it.
func (t *Terminal) keep(r, below *row) {
	if last := t.history.last; last != nil && !last.ending.flowsInto(r) {
		last.ending = hardBreak
	}
	var how ending
	t.scratch, how = t.appendRow(t.scratch[:0], r, below)
	t.history.add(t.scratch, how)
}

func (h *history) add(line []byte, how ending) {
	size := uint64(len(line))
	for h.count == maxHistoryLines || h.end-h.start+size > maxHistoryBytes {
		h.start += uint64(h.lines[h.first].size)
		h.first, h.count = (h.first+1)%maxHistoryLines, h.count-1
	}
	for h.end-h.start+size >= uint64(len(h.data)) && len(h.data) < maxHistoryBytes {
		h.grow()
	}
	if n := copy(h.data[h.offset(h.end):], line); n < len(line) {
		copy(h.data, line[n:])
	}
	i := (h.first + h.count) % maxHistoryLines
	if i == len(h.lines) {
		h.lines = append(h.lines, historyLine{})
	}
	h.last = &h.lines[i]
	*h.last = historyLine{uint32(size), how}
	h.end += size
	h.count++
	h.total++
}

func (h *history) offset(n uint64) int { return int(n & uint64(len(h.data)-1)) }

func (h *history) grow() {
	size := int(h.end - h.start)
	data := h.appendBytes(make([]byte, 0, max(2*len(h.data), 4096)), h.start, size)
	h.data, h.start, h.end = data[:cap(data)], 0, uint64(size)
}

func (h *history) appendBytes(dst []byte, from uint64, size int) []byte {
	head := h.data[h.offset(from):]
	head = head[:min(size, len(head))]
	return append(append(dst, head...), h.data[:size-len(head)]...)
}

func (h *history) clear() {
	h.start, h.first, h.count, h.last = h.end, 0, 0, nil
}

// each calls visit for the kept lines numbered since or later, oldest first.
// line is valid during the call.
func (h *history) each(since uint64, visit func(line []byte, how ending)) {
	var line []byte
	from := h.start
	for i := range h.count {
		l := h.lines[(h.first+i)%maxHistoryLines]
		if h.total-uint64(h.count-i) >= since {
			line = h.appendBytes(line[:0], from, int(l.size))
			visit(line, l.ending)
		}
		from += uint64(l.size)
	}
}
