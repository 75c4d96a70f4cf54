package screen

import "bytes"

// An event is one byte of a person's input, or one CSI sequence.
type eventKind uint8

const (
	otherKey  eventKind = iota
	detachKey           // a press of Ctrl-]
	notAKey             // a release, a modifier alone, a change of focus or a move of the mouse
)

// oldMouseReport starts a report that goes on for three bytes past its final byte.
const oldMouseReport = "\x1b[M"

func continuesEvent(event []byte, b byte) bool {
	switch {
	case len(event) == 1:
		return b == '['
	case hasPrefix(event, oldMouseReport):
		return b >= ' '
	}
	return b >= ' ' && b < del && len(event) < maxInputSequence
}

func isWholeEvent(event []byte) bool {
	if hasPrefix(event, oldMouseReport) {
		return len(event) == len(oldMouseReport)+3
	}
	return event[0] != esc || len(event) > 2 && event[len(event)-1] >= '@'
}

func classify(event []byte) eventKind {
	if event[0] == ctrlBracket {
		return detachKey
	} else if len(event) == 1 {
		return otherKey
	}
	const release = 3
	params, final := event[2:len(event)-1], event[len(event)-1]
	key, modifiers := inputParam(params, 0, 0), inputParam(params, 1, 0)
	switch {
	case hasPrefix(event, oldMouseReport):
		return classifyMouse(int(event[3]) - ' ')
	case final == 'M' && hasPrefix(params, "<"):
		return classifyMouse(inputParam(params[1:], 0, 0))
	case final == 'M':
		return classifyMouse(key - ' ')
	case len(params) == 0 && (final == 'I' || final == 'O'), inputParam(params, 1, 1) == release:
		return notAKey
	case final == '~' && key == 27: // modifyOtherKeys, which names the character after any Shift
		if key = inputParam(params, 2, 0); isBracket(key, modifiers, ctrl) || isBracket(key, modifiers, ctrl|shift) {
			return detachKey
		}
	case final != 'u':
		return otherKey
	case key >= 57441 && key <= 57454, key >= 57358 && key <= 57360: // kitty's modifier and lock keys
		return notAKey
	case isBracket(key, modifiers, ctrl), isBracket(inputParam(params, 0, 1), modifiers, ctrl|shift),
		isBracket(inputParam(params, 0, 2), modifiers, ctrl): // the key, shifted, or in the base layout
		return detachKey
	}
	return otherKey
}

// The bits of a key's modifiers, which are sent plus one.
const (
	shift = 1
	ctrl  = 4
	locks = 64 | 128
)

func isBracket(key, modifiers, want int) bool { return key == ']' && (modifiers-1)&^locks == want }

func classifyMouse(button int) eventKind {
	const motion = 32
	if button >= 0 && button&motion != 0 {
		return notAKey
	}
	return otherKey
}

// inputParam returns part j of parameter i, or -1 if there is none.
func inputParam(params []byte, i, j int) int {
	for range i {
		_, params = cutField(params)
	}
	param, _ := cutField(params)
	for range j {
		_, param, _ = bytes.Cut(param, []byte(":"))
	}
	part, _, _ := bytes.Cut(param, []byte(":"))
	return decimal(part)
}
