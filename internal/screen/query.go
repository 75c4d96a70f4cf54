package screen

// maxReplies is how much one call of Feed answers before it ignores queries.
const maxReplies = 16 << 10

func (t *Terminal) reply(format string, numbers ...int) {
	if len(t.replies) < maxReplies {
		t.replies = appendf(t.replies, format, numbers...)
	}
}

// query answers s if it is a question that the terminal knows.
func (t *Terminal) query(s *sequence) {
	switch first := s.params[0]; {
	case s.id == 'c' && first == 0:
		t.reply("\x1b[?62;22c") // a VT220 with colour
	case s.id == greater|'c' && first == 0:
		t.reply("\x1b[>1;277;0c") // the version from which vim uses SGR mouse reports
	case s.id == greater|'q' && first == 0:
		t.reply("\x1bP>|Lull" + stringEnd)
	case s.id == 'n' && first == 5:
		t.reply("\x1b[0n")
	case s.id == 'n' && first == 6:
		t.reply("\x1b[%;%R", t.y-t.originRow()+1, t.column()+1)
	case s.id == question|'n' && first == 6:
		t.reply("\x1b[?%;%R", t.y-t.originRow()+1, t.column()+1)
	case s.id == question|'u':
		t.reply("\x1b[?%u", int(t.grid.keyboard.flags[t.grid.keyboard.depth]))
	case s.id == question|'m' && first == 4:
		t.reply("\x1b[>4;%m", t.modes.modifyOtherKeys)
	case s.id == dollar|'p':
		mode := ansiMode(first)
		t.reply("\x1b[%;%$y", first, modeReport(t.modes.on&mode != 0, mode != 0))
	case s.id == question|dollar|'p':
		t.reply("\x1b[?%;%$y", first, modeReport(t.privateModeState(first)))
	}
}

func modeReport(on, known bool) int {
	switch {
	case !known:
		return 0
	case on:
		return 1
	}
	return 2
}

// windowOperation is CSI t. The title stack is kept here alone, and viewers are
// told the title that a pop brings back, as they may have missed the push.
func (t *Terminal) windowOperation(s *sequence) {
	switch operation, iconOnly := s.params[0], s.param(1, 0) == 1; {
	case operation == 18 || operation == 19:
		t.reply("\x1b[%;%;%t", operation-10, t.rows, t.cols)
	case operation == 22 && !iconOnly:
		t.title.push()
	case operation == 23 && !iconOnly:
		if t.title.pop() {
			t.forward = t.title.appendTo(t.forward)
		}
	}
}
