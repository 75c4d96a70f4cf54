package screen

// keyboardStack holds one screen's flags of the kitty keyboard protocol.
type keyboardStack struct {
	flags [8]uint8 // flags[depth] is in force
	depth int
}

// clearKeyboard pops more entries than terminals keep, and clears the flags beneath.
const clearKeyboard = "\x1b[<99u\x1b[=0;1u"

func (k *keyboardStack) apply(s *sequence) {
	flags := uint8(s.params[0] & 31)
	switch s.id.prefix() {
	case '>':
		if k.depth == len(k.flags)-1 {
			copy(k.flags[:], k.flags[1:])
			k.depth--
		}
		k.depth++
		k.flags[k.depth] = flags
	case '<':
		k.depth -= s.param(0, 1)
		clear(k.flags[max(k.depth+1, 0):])
		k.depth = max(k.depth, 0)
	case '=':
		switch s.param(1, 1) {
		case 1:
			k.flags[k.depth] = flags
		case 2:
			k.flags[k.depth] |= flags
		case 3:
			k.flags[k.depth] &^= flags
		}
	}
}

// appendTo appends what replaces the stack of the screen that a viewer shows.
func (k *keyboardStack) appendTo(dst []byte) []byte {
	dst = append(dst, clearKeyboard...)
	if k.flags[0] != 0 {
		dst = appendf(dst, "\x1b[=%;1u", int(k.flags[0]))
	}
	for _, flags := range k.flags[1 : k.depth+1] {
		dst = appendf(dst, "\x1b[>%u", int(flags))
	}
	return dst
}

const resetModifyOtherKeys = "\x1b[>4m"

// isModifyOtherKeys reports whether an XTMODKEYS sequence is about
// modifyOtherKeys, or resets every key option.
func isModifyOtherKeys(s *sequence) bool {
	return s.params[0] == 4 && s.count <= 2 || s.id == greater|'m' && s.params[0] == 0 && s.count == 1
}

func (m *modeState) setModifyOtherKeys(s *sequence) bool {
	if !isModifyOtherKeys(s) {
		return false
	}
	if m.modifyOtherKeys = 0; s.id.final() == 'm' {
		m.modifyOtherKeys = s.param(1, 0)
	}
	return true
}
