package screen

import "strconv"

const (
	maxParams = 48
	maxParam  = 65535
	stringEnd = "\x1b\\"
)

// sequenceID names an ESC or CSI sequence by its private prefix, its
// intermediate and its final byte, as in question|dollar|'p'.
type sequenceID uint32

const (
	less     sequenceID = '<' << 16
	equals   sequenceID = '=' << 16
	greater  sequenceID = '>' << 16
	question sequenceID = '?' << 16

	space      sequenceID = ' ' << 8
	bang       sequenceID = '!' << 8
	hash       sequenceID = '#' << 8
	dollar     sequenceID = '$' << 8
	apostrophe sequenceID = '\'' << 8
)

func (id sequenceID) prefix() byte       { return byte(id >> 16) }
func (id sequenceID) intermediate() byte { return byte(id >> 8) }
func (id sequenceID) final() byte        { return byte(id) }

// sequence is a parsed ESC or CSI sequence.
type sequence struct {
	id      sequenceID
	count   int    // at least 1 for a CSI, as an omitted parameter is 0
	colons  uint64 // bit i is set if parameter i follows a colon
	clamped bool   // a parameter was over maxParam
	params  [maxParams]int
}

// parseCSI reads the sequence that starts p with ESC [, and returns its length,
// or 0 if it is unfinished, interrupted or malformed.
func (s *sequence) parseCSI(p []byte) int {
	p = p[:min(len(p), maxCSI)]
	s.id, s.colons, s.clamped = 0, 0, false
	i, count, value := 2, 0, 0
	if i < len(p) && p[i] >= '<' && p[i] <= '?' {
		s.id = sequenceID(p[i]) << 16
		i++
	}
	for ; i < len(p); i++ {
		b := p[i]
		if b-'0' <= 9 {
			if value = value*10 + int(b-'0'); value > maxParam {
				value, s.clamped = maxParam, true
			}
			continue
		}
		if count == maxParams {
			return 0
		}
		s.params[count], value = value, 0
		count++
		if b == ':' {
			s.colons |= 1 << count
		} else if b != ';' {
			break
		}
	}
	if i < len(p) && p[i] >= ' ' && p[i] < '0' {
		s.id |= sequenceID(p[i]) << 8
		i++
	}
	if i == len(p) || p[i] < '@' || p[i] >= del {
		return 0
	}
	s.id |= sequenceID(p[i])
	s.count = count
	if s.colons != 0 && s.id != 'm' {
		return 0
	}
	return i + 1
}

// param returns parameter i, or fallback if it is omitted or 0.
func (s *sequence) param(i, fallback int) int {
	if i >= s.count || s.params[i] == 0 {
		return fallback
	}
	return s.params[i]
}

func (s *sequence) afterColon(i int) bool { return s.colons>>i&1 != 0 }

// appendCSI appends the sequence as it now stands.
func (s *sequence) appendCSI(dst []byte) []byte {
	dst = append(dst, esc, '[')
	if s.id.prefix() != 0 {
		dst = append(dst, s.id.prefix())
	}
	for i, value := range s.params[:s.count] {
		if s.afterColon(i) {
			dst = append(dst, ':')
		} else if i > 0 {
			dst = append(dst, ';')
		}
		dst = appendInt(dst, value)
	}
	if s.id.intermediate() != 0 {
		dst = append(dst, s.id.intermediate())
	}
	return append(dst, s.id.final())
}

// appendKept calls keep on each parameter in turn, and appends the sequence with
// only those that it kept. If there are none, it appends nothing.
func (s *sequence) appendKept(dst []byte, keep func(param int) bool) []byte {
	kept := 0
	for _, value := range s.params[:s.count] {
		if keep(value) {
			s.params[kept] = value
			kept++
		}
	}
	if s.count = kept; kept == 0 {
		return dst
	}
	return s.appendCSI(dst)
}

func appendInt(dst []byte, n int) []byte {
	switch {
	case n < 10:
		return append(dst, byte('0'+n))
	case n < 100:
		return append(dst, byte('0'+n/10), byte('0'+n%10))
	}
	return strconv.AppendInt(dst, int64(n), 10)
}

// appendf appends format with each % replaced by the next of numbers.
func appendf(dst []byte, format string, numbers ...int) []byte {
	for i := range len(format) {
		if format[i] == '%' {
			dst, numbers = appendInt(dst, numbers[0]), numbers[1:]
		} else {
			dst = append(dst, format[i])
		}
	}
	return dst
}
