package screen

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A colour's slot is its index in the palette, or one of these.
const (
	foregroundSlot = 256 + iota
	backgroundSlot
	cursorSlot

	wholePalette = -1
)

const maxColorSpec = 40

type palette struct {
	// changed holds the colours that a program has set, with "" for those that it
	// then reset. The others are left as each viewer has them.
	changed map[int]string
	learned [2]string // a viewer's foreground and background
}

// eachColor calls visit for each colour that an OSC sets, asks for (spec is "?")
// or resets (spec is empty). It stops at the first that is malformed.
func eachColor(command int, data []byte, visit func(slot int, spec []byte)) {
	switch {
	case command == 104 && len(data) == 0:
		visit(wholePalette, nil)
		return
	case command >= 110 && command <= 112:
		visit(foregroundSlot+command-110, nil)
		return
	case command != 4 && command != 104 && (command < 10 || command > 12):
		return
	}
	for slot := foregroundSlot + command - 10; len(data) > 0; slot++ {
		var field, spec []byte
		if command == 4 || command == 104 {
			field, data = cutField(data)
			if slot = decimal(field); slot < 0 || slot > 255 {
				return
			}
		}
		if command != 104 {
			if spec, data = cutField(data); slot > cursorSlot || string(spec) != "?" && !isColorSpec(spec) {
				return
			}
		}
		visit(slot, spec)
	}
}

func isColorSpec(spec []byte) bool {
	return len(spec) > 0 && len(spec) <= maxColorSpec && consistsOf(spec, "#:/. ")
}

// appendColor appends the OSC that eachColor would report as slot and spec.
func appendColor(dst []byte, slot int, spec, end string) []byte {
	switch {
	case slot == wholePalette:
		dst = append(dst, "\x1b]104"...)
	case slot < foregroundSlot && spec == "":
		dst = appendf(dst, "\x1b]104;%", slot)
	case slot < foregroundSlot:
		dst = appendf(dst, "\x1b]4;%;", slot)
	case spec == "":
		dst = appendf(dst, "\x1b]%", 110+slot-foregroundSlot)
	default:
		dst = appendf(dst, "\x1b]%;", 10+slot-foregroundSlot)
	}
	return append(append(dst, spec...), end...)
}

func (t *Terminal) changeColor(slot int, spec []byte, end string) {
	p := &t.palette
	switch {
	case string(spec) == "?":
		if len(t.replies) >= maxReplies {
			return
		}
		if value := p.value(slot); value != "" {
			t.replies = appendColor(t.replies, slot, value, end)
		}
		return
	case slot == wholePalette:
		for slot := range p.changed {
			if slot < foregroundSlot {
				p.changed[slot] = ""
			}
		}
	case p.changed[slot] != string(spec):
		if p.changed == nil {
			p.changed = map[int]string{}
		}
		p.changed[slot] = string(spec)
	}
	t.forward = appendColor(t.forward, slot, p.changed[slot], end)
}

// value returns a colour as a terminal reports it, or "" if it is not known.
func (p *palette) value(slot int) string {
	switch spec := p.changed[slot]; {
	case strings.HasPrefix(spec, "rgb:"):
		return widenRGB(strings.Split(spec[4:], "/"))
	case strings.HasPrefix(spec, "#") && len(spec)%3 == 1:
		n := len(spec) / 3
		return widenRGB([]string{spec[1 : 1+n], spec[1+n : 1+2*n], spec[1+2*n:]})
	case spec != "":
		return ""
	case slot == cursorSlot:
		return p.value(foregroundSlot)
	case slot >= foregroundSlot:
		return p.learned[slot-foregroundSlot]
	}
	hex := strconv.FormatInt(int64(1<<24|standardColor(slot)), 16)
	return widenRGB([]string{hex[1:3], hex[3:5], hex[5:]})
}

// widenRGB gives each of three hexadecimal parts four digits.
func widenRGB(parts []string) string {
	for i, part := range parts {
		if _, err := strconv.ParseUint(part, 16, 16); err != nil || len(parts) != 3 {
			return ""
		}
		parts[i] = strings.Repeat(part, 4)[:4]
	}
	return "rgb:" + strings.Join(parts, "/")
}

// standardColor returns an entry of xterm's palette as 0xRRGGBB.
func standardColor(index int) int {
	switch {
	case index < 16:
		return [...]int{
			0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5,
			0x7f7f7f, 0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
		}[index]
	case index < 232:
		levels, i := [...]int{0, 95, 135, 175, 215, 255}, index-16
		return levels[i/36]<<16 | levels[i/6%6]<<8 | levels[i%6]
	}
	return (8 + 10*(index-232)) * 0x010101
}

func (p *palette) slots() []int { return slices.Sorted(maps.Keys(p.changed)) }
