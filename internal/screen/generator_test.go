package screen

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// generator makes random output, a piece at a time.
type generator struct {
	*rand.Rand
	term    *Terminal // has had every portable piece
	savedAt uint64    // how many lines were kept when the main screen's cursor was saved
}

func newGenerator(seed int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	g.term = New(4+g.IntN(20), 3+g.IntN(6))
	return g
}

// In a piece, % is a small number, and ^ is CSI.
var (
	textPieces = []string{
		"a", "hello ", "lqqk#x", "the quick brown fox jumps", "日", "本語テキスト", "é", "e\u0301", "語\u0308\u0301x", "🌊", "─│",
		"x^%b", "日^%b", "\r\n", "\r\n", "\r", "\n", "\b", "\t",
	}
	sequencePieces = []string{
		"^%A", "^%B", "^%C", "^%D", "^%E", "^%F", "^%G", "^%;%H", "^%;99H", "^99;%f", "^%d", "^%e", "^%a", "^%`", "^%I", "^%Z",
		"^J", "^1J", "^2J", "^K", "^K", "^1K", "^2K", "^%X", "^%@", "^%P", "^%L", "^%M", "^%S", "^%T", "^% @", "^% A", "^%'}", "^%'~",
		"\x1bD", "\x1bE", "\x1bM", "\x1bH", "^g", "^3g", "^%;%r", "^r", "\x1b7", "\x1b8", "^s", "^u", "\v", "\a",
		"^m", "^m", "^0;1;3m", "^2;5;7m", "^8;9;53m", "^22;23;24;25m", "^27;28;29;55m", "^4m", "^21m", "^4:3m", "^4:0m", "^39;49m", "^49m",
		"^31m", "^42m", "^93;104m", "^38;5;%m", "^48:5:%m", "^38;2;%;%;%m", "^48:2::%:%:%m", "^4;58:2::%:%:%m", "^4;58;5;%m", "^59m",
		"\x1b(0", "\x1b(B", "\x1b(B", "\x1b)0", "\x1b(A", "\x0e", "\x0f", "\x1b*0\x1bn", "\x1b=", "\x1b>", "^0 q", "^3 q", "^6 q",
		"^4h", "^4l", "^4l", "^20h", "^20l", "^?6h", "^?6l", "^?6l", "^?7l", "^?7h", "^?7h", "^?1;25;2004h", "^?1;25;2004l", "^?45h", "^?45l",
		"^?1049h", "^?1049l", "^?47h", "^?1047l", "^?9h", "^?1000;1006h", "^?1002h", "^?1003;1016h", "^?1000l", "^?1006;1016l", "^?1004h", "^?1004l",
		"\x1b]0;title %\a", "\x1b]2;✳ %\x1b\\", "\x1b]8;;https://example.com/%\a", "\x1b]8;;\a", "\x1b]8;;\x1b\\",
		"^c", "^6n", "^?25$p", "\x1bP$qm\x1b\\", "\x1b_x\x1b\\", "^%\r;%H", "^1\x18",
	}
	// xterm.js lacks these, or differs on them in most states.
	unportablePieces = []string{
		"\u0301", "^%b", "\xff", "\xe6\x97", "\u009b", "\x1b", "^", "\x1b]", "\x1bP", "\x1bc", "^!p", "\x1b#8", "^3J", "^?5W", "^65535b", "^99999999999L",
		"^>%u", "^<%u", "^=%;%u", "^>4;2m", "^>4m", "^?1005h", "^?1015h", "^?1015l", "^?5;12;1007h", "^?1048h", "^?1048l", "^22t", "^23t",
		"\x1b]4;%;#102030\a", "\x1b]11;red\a", "\x1b]104\a", "\x1b]111\a", "\x1b]52;c;aGk=\a", "\x1b]52;c;?\a", "^21t", "^?2026h",
	}
)

func (g *generator) pick(pieces []string) string { return pieces[g.IntN(len(pieces))] }

func (g *generator) expand(piece string) string {
	for strings.Contains(piece, "%") {
		piece = strings.Replace(piece, "%", strconv.Itoa(g.IntN(1+g.IntN(12))), 1)
	}
	return strings.ReplaceAll(piece, "^", "\x1b[")
}

func (g *generator) anyPiece() string {
	return g.expand(g.pick([][]string{textPieces, textPieces, sequencePieces, sequencePieces, unportablePieces}[g.IntN(5)]))
}

// portablePiece returns a piece on which xterm.js agrees with xterm.
func (g *generator) portablePiece() string {
	for {
		piece := g.pick([][]string{textPieces, sequencePieces, sequencePieces}[g.IntN(3)])
		if g.xtermJSDeparts(piece) || g.leavesHalf(piece) {
			continue
		}
		if t := g.term; t.grid == &t.main && (piece == "\x1b7" || piece == "^s" || piece == "^?1049h") {
			g.savedAt = t.Scrolled()
		}
		piece = g.expand(piece)
		g.term.Feed([]byte(piece))
		return piece
	}
}

// xtermJSDeparts reports whether xterm.js would now handle piece otherwise than xterm.
func (g *generator) xtermJSDeparts(piece string) bool {
	t := g.term
	switch piece {
	case "^%A", "^%B", "^%C", "^%D", "^%E", "^%F", "^%G", "^%e", "^%a", "^%`":
		return t.origin && t.top > 0 // it adds the top margin to the row again
	case "^%S":
		return t.top == 0 && t.grid == &t.main // it keeps no scrollback
	case "^%T":
		return t.pen.bg != 0 // it erases without the background
	case "^1J":
		return t.x >= t.cols-1 && (t.y == t.rows-1 || t.Scrolled() > 0) // it unwraps the wrong row, or throws
	case "^%Z", "\x1bH", "^g", "^%'}", "^%'~":
		// It takes a pending wrap for a further column, and keeps tab stops for each screen.
		return t.x == t.cols || t.grid == &t.alternate
	case "\b": // wrapping backwards, it steps over an empty last column
		return t.modes.on&reverseWrap != 0 && t.x == 0 && t.y > 0 && inkedLength(t.grid.row(t.y-1).cells) < t.cols
	case "^3g":
		return t.grid == &t.alternate
	case "^?1049h", "^?47h", "^?1047l":
		return g.screensDiffer()
	case "^?1049l":
		return g.screensDiffer() || g.restoresDiffer(&t.main)
	case "\x1b8", "^u":
		return g.restoresDiffer(t.grid)
	}
	return false
}

// leavesHalf reports whether xterm.js might leave half of a wide character, as
// it does when it inserts into one, or prints over one at the edge without autowrap.
func (g *generator) leavesHalf(piece string) bool {
	t := g.term
	if piece == "^%'}" || piece == "^%@" {
		return slices.ContainsFunc(t.grid.ring, func(r row) bool { return r.at(t.column()).char == wideTail })
	}
	return piece[0] >= ' ' && piece[0] != '^' && t.modes.on&autowrap == 0 &&
		(strings.ContainsAny(piece, "日語🌊") || t.grid.row(t.y).at(t.cols-1).char == wideTail)
}

// screensDiffer: xterm.js keeps margins and tab stops for each screen.
func (g *generator) screensDiffer() bool {
	t := g.term
	return t.top != 0 || t.bottom != t.rows-1 || t.tabs != defaultTabs()
}

// restoresDiffer: xterm.js lets a saved cursor scroll with the text, and saves
// neither origin mode, the charset slots nor the underline's shape and colour.
func (g *generator) restoresDiffer(screen *grid) bool {
	t, saved := g.term, screen.saved
	return screen == &t.main && g.savedAt != t.Scrolled() || saved.origin != t.origin || saved.charsets != t.charsets ||
		(saved.pen.attrs|t.pen.attrs)&underline != 0 || saved.pen.underlineColor != t.pen.underlineColor || t.pen.link != 0
}
