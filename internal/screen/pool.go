package screen

// pool numbers strings from 1, so that cells can refer to them and hold no pointers.
type pool struct {
	texts   []string
	numbers map[string]uint16
	free    []uint16
	misses  int // strings not found since the last sweep
}

const (
	maxClusters    = 8192
	maxClusterSize = 32
	maxLinks       = 1024
)

func (p *pool) text(number uint16) string { return p.texts[number-1] }

// intern returns the number of text, or 0 if the pool is full of strings in use.
// inUse must mark the numbers that anything refers to. It is called seldom, even
// when that frees nothing.
func (p *pool) intern(text []byte, limit int, inUse func(marks []bool)) uint16 {
	if number, ok := p.numbers[string(text)]; ok {
		return number
	}
	p.misses++
	if len(p.texts) < limit {
		p.texts = append(p.texts, "")
		p.free = append(p.free, uint16(len(p.texts)))
	} else if len(p.free) == 0 && p.misses > limit/4 {
		p.sweep(inUse)
	}
	if len(p.free) == 0 {
		return 0
	}
	if p.numbers == nil {
		p.numbers = map[string]uint16{}
	}
	number := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	p.texts[number-1] = string(text)
	p.numbers[p.text(number)] = number
	return number
}

func (p *pool) sweep(inUse func(marks []bool)) {
	marks := make([]bool, len(p.texts)+1)
	inUse(marks)
	for i, text := range p.texts {
		if !marks[i+1] {
			delete(p.numbers, text)
			p.texts[i] = ""
			p.free = append(p.free, uint16(i+1))
		}
	}
	p.misses = 0
}

func (t *Terminal) markClusters(marks []bool) {
	t.eachCell(func(c cell) {
		if c.char&cluster != 0 {
			marks[c.char&charMask] = true
		}
	})
}

func (t *Terminal) markLinks(marks []bool) {
	t.eachCell(func(c cell) { marks[c.style.link] = true })
}

func (t *Terminal) eachCell(visit func(cell)) {
	for _, g := range []*grid{&t.main, &t.alternate} {
		for _, r := range g.ring {
			for _, c := range r.cells {
				visit(c)
			}
		}
	}
}
