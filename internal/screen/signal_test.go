package screen

import (
	"fmt"
	"strings"
	"testing"

	"lull/internal/testkit"
)

func TestSignalsAreKeptAndNotShown(t *testing.T) {
	for output, want := range map[string]string{
		"\x1b]7501;state=working:app=pi\x1b\\":                   "[{working pi }]",
		"\x1b]7501;state=blocked:kind=permission\a":              "[{blocked  permission}]",
		"\x1b]7501;msg=bWF5IEk/:state=blocked:kind=x:new=1\a":    "[{blocked  may I?}]",
		"\x1b]7501;state=working\a\x1b]7501;state=done:msg=!!\a": "[{working  } {done  }]",
		"\x1b]7501;state=done:id=task\a\x1b]7501;state=rang\a":   "[]",
		"\x1b]9;built\a\x1b]777;notify;Build;done\a":             "[{notified  built} {notified  Build: done}]",
		"\x1b]9;4;1;50\a\x1b]9;\a\x1b]777;preexec\a":             "[]",
	} {
		term := New(20, 2)
		forward, replies := term.Feed([]byte(output))
		testkit.Equal(t, fmt.Sprint(term.Signals(), string(forward), string(replies)), want)
		term.Feed([]byte("\a\a"))
		testkit.Equal(t, fmt.Sprint(term.Signals()), "[{rang  }]")
	}
	_, replies := New(20, 2).Feed([]byte("\x1b]7501;?\x1b\\"))
	testkit.Equal(t, string(replies), "\x1b]7501;?\x1b\\")
}

func FuzzTheNewestStatusIsKept(f *testing.F) {
	f.Add(strings.Repeat("state=idle\a\a\x1b]7501;", 40))
	f.Fuzz(func(t *testing.T, data string) {
		term := New(20, 2)
		term.Feed([]byte("\x1b]7501;" + data + "\x18\x1b]7501;state=done:app=last\a\a"))
		signals := term.Signals()
		testkit.Equal(t, len(signals) <= maxSignals, true)
		testkit.Contains(t, fmt.Sprint(signals), "{done last }")
	})
}

func TestTextFromJoinsWrappedRows(t *testing.T) {
	term := New(5, 3)
	term.Feed([]byte("old\r\nab cd ef"))
	at := term.Cursor()
	testkit.Equal(t, at, Cursor{Row: 2, InRow: " ef", InLine: "ab cd ef"})
	term.Feed([]byte("\r\n1234 6789世界\r\n\r\nabcde fg"))
	testkit.Equal(t, fmt.Sprint(term.TextFrom(at.Row)), " ef\n1234 6789世界\n\nabcde fg\ntrue")
	term.Feed([]byte(strings.Repeat("\r\nx", 2*maxHistoryLines)))
	_, whole := term.TextFrom(at.Row)
	testkit.Equal(t, whole, false)
}
