package transcript

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"lull/internal/screen"
	. "lull/internal/testkit"
)

func FuzzNoTextActsAsAKey(f *testing.F) {
	for _, text := range []string{"\ufeffa\r\nb\r\n", "\x1b[201~\x03\x7f\u009b201~\xff", "\t世界\n\n"} {
		f.Add(text, 4)
	}
	f.Fuzz(func(t *testing.T, text string, limit int) {
		clean := Clean(text)
		Equal(t, Clean(clean), clean)
		input, _ := Pastes.Input(clean)
		pasted := strings.TrimSuffix(strings.TrimPrefix(input, "\x1b[200~"), "\x1b[201~")
		Equal(t, strings.ContainsFunc(pasted, func(r rune) bool { return unicode.IsControl(r) && r != '\r' && r != '\t' }), false)
		limit &= 0xff
		for _, part := range []string{Head(clean, limit), Tail(clean, limit)} {
			Equal(t, utf8.ValidString(part) && len(part) <= limit && len(part) >= min(len(clean), limit-3), true)
		}
	})
}

func show(t *screen.Terminal, output string) {
	t.Feed([]byte(strings.ReplaceAll(output, "\n", "\r\n")))
}

func TestAReplyHasNeitherEchoNorPrompt(t *testing.T) {
	for _, c := range []struct {
		name                       string
		from, to                   Mode
		before, text, echo, output string
		want, silence              string
	}{
		{"a shell", Pastes, Pastes, "$ ", "ls", "ls", "\na\nb\n$ ", "a\nb", "200ms true"},
		{"no final newline", Pastes, Pastes, "$ ", "p", "p", "\nabc$ ", "abc", "200ms true"},
		{"a new prompt", Pastes, Pastes, "~$ ", "cd", "cd", "\n/tmp$ ", "", "200ms true"},
		{"another shell's prompt", Lines, Pastes, "# ", "exit", "exit", "\nroot:/# ", "", "200ms true"},
		{"a question", Pastes, Lines, "$ ", "rm", "rm", "\nSure? ", "Sure?", "1.5s true"},
		{"still at work", Pastes, Lines, "$ ", "make", "make", "\nlinking 45%", "linking 45%", "0s false"},
		{"no prompt at all", Lines, Lines, "", "hi", "hi", "\nhi\n", "hi", "1.5s true"},
		{"a late echo", Pastes, Pastes, "$ ", "ls", "", "ls\na\n$ ", "a", "200ms true"},
		{"line by line", Keys, Keys, ">>> ", "1\n2+2", "1\n1\n>>> 2+2", "\n4\n>>> ", "1\n4", "200ms true"},
		{"echo ahead of prompts", Lines, Lines, "# ", "echo a\necho b", "echo a\necho b", "\na\n# b\n# ", "a\nb", "200ms true"},
		{"a cleared screen", Pastes, Pastes, "old\n$ ", "c", "c", "\n\x1b[H\x1b[2Jx\ny\n$ ", "x\ny", "200ms true"},
		{"a full screen", Keys, Keys, "\x1b[?1049hTitle\n\n\n> ", "q", "q", "\x1b[2Hanswer\x1b[4;3H", "answer", "1.5s true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			term := screen.New(20, 5)
			show(term, c.before)
			e := Begin(term, c.from, c.text)
			show(term, c.echo)
			e.Typed(term)
			show(term, c.output)
			reply, _ := e.Reply(term, c.to)
			Equal(t, reply, c.want)
			Equal(t, fmt.Sprint(e.Silence(term, c.to, true)), c.silence)
		})
	}
}

func TestAReplyIsWhatWasPrintedAtAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	line := func() string {
		text := "<"
		for range random.IntN(40) {
			text += []string{"a", " ", "é", "世"}[random.IntN(4)]
		}
		return text + "!"
	}
	for range 500 {
		term := screen.New(10+random.IntN(40), 3+random.IntN(20))
		show(term, strings.Repeat("earlier\n", random.IntN(30))+"a@box:~$ ")
		text, output := line(), line()
		for range random.IntN(30) {
			output += "\n" + line()
		}
		e := Begin(term, Pastes, text)
		show(term, text)
		e.Typed(term)
		show(term, "\n"+output+"\na@box:~$ ")
		Equal(t, fmt.Sprint(e.Reply(term, Pastes)), output+"true")
	}
}
