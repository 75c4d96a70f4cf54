package screen

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	. "lull/internal/testkit"
)

// feedBytes feeds output a byte at a time.
func feedBytes(term *Terminal, output string) (forward, replies string) {
	var forwards, answers []byte
	for i := range len(output) {
		f, r := term.Feed([]byte{output[i]})
		forwards, answers = append(forwards, f...), append(answers, r...)
	}
	return string(forwards), string(answers)
}

func TestQueriesAreAnsweredAndNotForwarded(t *testing.T) {
	for _, c := range []struct{ setup, query, reply string }{
		{"", "\x1b[c", "\x1b[?62;22c"},
		{"", "\x1b[>c", "\x1b[>1;277;0c"},
		{"", "\x1b[>0q", "\x1bP>|Lull\x1b\\"},
		{"", "\x1b[5n", "\x1b[0n"},
		{"\r\nab", "\x1b[6n", "\x1b[2;3R"},
		{"0123456789", "\x1b[?6n", "\x1b[?1;10R"},
		{"\x1b[3;5r\x1b[?6h\n", "\x1b[6n", "\x1b[2;1R"},
		{"\x1b[?2004h", "\x1b[?2004$p\x1b[?2026$p\x1b[?5522$p", "\x1b[?2004;1$y\x1b[?2026;2$y\x1b[?5522;0$y"},
		{"\x1b[4h", "\x1b[4$p", "\x1b[4;1$y"},
		{"\x1b[>1u\x1b[>8u\x1b[=2;2u", "\x1b[?u", "\x1b[?10u"},
		{"\x1b[>1u\x1b[>8u\x1b[<u", "\x1b[?u", "\x1b[?1u"},
		{"\x1b[>1u\x1b[?1049h", "\x1b[?u", "\x1b[?0u"},
		{"\x1b[>4;2m", "\x1b[?4m", "\x1b[>4;2m"},
		{"", "\x1b[18t", "\x1b[8;5;10t"},
		{"", "\x1b]4;196;?\a", "\x1b]4;196;rgb:ffff/0000/0000\a"},
		{"\x1b]11;#102030\a", "\x1b]11;?\x1b\\", "\x1b]11;rgb:1010/2020/3030\x1b\\"},
		{"", "\x1b]10;?\a\x1b]52;c;?\a\x1b[21t\x1b[14t\x1bP+q544e\x1b\\\x1bP$qm\x1b\\\x05\x1bZ\x1b[=c\x1b[?2048h", ""},
	} {
		forward, replies := feedBytes(fed(10, 5, c.setup), c.query)
		Equal(t, forward, "")
		Equal(t, replies, c.reply)
	}
}

func TestForward(t *testing.T) {
	largest := "\x1b]52;c;" + strings.Repeat("QUFB", maxCopy/4) + "\a"
	for _, c := range [][2]string{
		{"a\a日\x1b[1m\x1b]0;✳ title\a\x1b]8;id=1;https://example.com\x1b\\", "same"},
		{largest, "same"},
		{strings.Replace(largest, "Q", "QUFBQ", 1) + "x", "x"},
		{"a\xe6\x97", "a"},
		{"a\x1b[1;", "a"},
		{"\xe6\x97a\xff\u009b", "\ufffda\ufffd"},
		{"\x1b[1\r;2H", "\r\x1b[1;2H"},
		{"\x1b[?25;2048;1h", "\x1b[?25;1h"},
		{"\x1b[99999999999L", "\x1b[65535L"},
		{"x\x1b[9999b\x1b[b", "x\x1b[1000b"},
		{"\x1b]10;red;?\a", "\x1b]10;red\a"},
		{"\x1b]8;;file:///etc\a", closeLink},
		{"\x1b]2;a\a\x1b[22t\x1b]2;b\a\x1b[23t\x1b[23t", "\x1b]2;a\a\x1b]2;b\a\x1b]2;a\a"},
	} {
		if c[1] == "same" {
			c[1] = c[0]
		}
		forward, _ := feedBytes(New(10, 5), c[0])
		Equal(t, forward, c[1])
	}
}

// These are the cases in which xterm.js is no guide.
func TestTextAsInXterm(t *testing.T) {
	for _, c := range [][2]string{
		{"", ""},
		{"\n a  \r\n\x1b[44m\x1b[K", "\n a\n"},
		{"e\x1b[1m\u0301x", "e\u0301x\n"},
		{"\x1b[?7labcd日x", "abcd x\n"},
		{"日本\x1b[2G\x1b[@", "   本\n"},
		{"a\x1b7\n\n\n\n\x1b8b", " b\n"},
		{"\x1b[2;3r\x1b[?6h\x1b[Ca", "\n a\n"},
		{"\x1b[2;3r\x1b[?6h\x1b7\x1b[?6l\x1b8\x1b[Ha", "\na\n"},
		{"\x1b(0\x1b7\x1b(B\x1b8q", "─\n"},
		{"\x1b(0\x1b[4hq\r\x1b[!pq", "q\n"},
		{"\x1b#8\x1b[2;1H\x1b[J", "EEEEEE\n"},
		{"a\x1b[?1049hb\x1bcc", "c\n"},
	} {
		Equal(t, fed(6, 3, c[0]).Text(), c[1])
	}
	Equal(t, fed(6, 3, "a\r\nb\x1b[2S").ScrollbackText(), "a\nb\n")
}

func TestScrollbackKeepsTheLastLines(t *testing.T) {
	term := New(10, 2)
	for i := range 12001 {
		term.Feed(fmt.Appendf(nil, "%d\r\n", i))
	}
	lines := strings.Fields(term.ScrollbackText())
	Equal(t, fmt.Sprintf("%d %d %s %s", term.Scrolled(), len(lines), lines[0], lines[4999]), "12000 5000 7000 11999")
	for since, want := range map[uint64]string{11998: "11998\n11999\n", 12000: "", 99999: "", 0: term.ScrollbackText()} {
		viewer := fed(10, 2, string(term.Redraw(nil, since)))
		Equal(t, viewer.ScrollbackText(), want)
		Equal(t, viewer.Text(), "12000\n")
	}
	term.Feed([]byte("\x1b[3J\x1b[?1049h\n\n\n"))
	Equal(t, fmt.Sprint(term.Scrolled(), term.ScrollbackText()), "12000")
}

func TestScrollbackKeepsAtMostItsBytes(t *testing.T) {
	term, line := New(MaxCols, 1), strings.Repeat("é", 450)+"\n"
	for range 6000 {
		term.Feed([]byte("\r" + line))
	}
	Equal(t, term.ScrollbackText(), strings.Repeat(line, maxHistoryBytes/900))
}

func TestRedrawLeavesTheViewersOwnThings(t *testing.T) {
	viewer := fed(10, 2, "\x1b]2;mine\a\x1b]4;1;red\a\x1b[?12hold\r\n\n")
	term := fed(10, 2, "\x1b[>1unew")
	for range 3 {
		viewer.Feed(term.Redraw(nil, 0))
	}
	Equal(t, viewer.ScrollbackText()+viewer.Text()+viewer.title.text+viewer.palette.changed[1], "old\nnew\nminered")
	Equal(t, viewer.modes.on&(cursorBlink|synchronized), cursorBlink)
	Equal(t, viewer.main.keyboard, term.main.keyboard)
}

func TestClustersAndLinksAreRecycled(t *testing.T) {
	term := fed(10, 2, "\x1b]8;;http://first\ao\u0308\r\n")
	for i := range 3 * maxClusters {
		term.Feed(fmt.Appendf(nil, "\r\x1b]8;;http://%d\a%c\u0301", i%(3*maxLinks), 0x4e00+i%20000))
	}
	Equal(t, term.Text(), "o\u0308\n忟\u0301\n")
	Contains(t, string(term.Redraw(nil, 0)), "http://first\x1b\\o", "http://3071\x1b\\忟")
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestHostileOutputIsBounded(t *testing.T) {
	long := strings.Repeat("a", 2000)
	before, term, start := heapInUse(), New(1<<30, 1<<30), time.Now()
	for _, c := range []struct {
		start, repeated string
		times           int
	}{
		{"\x1b]52;c;", long, 20000}, {"\x1b]2;", long, 20000}, {"\x1bP", long, 20000},
		{"\x1b[", strings.Repeat("1;", 1000), 2000}, {"\x1b", strings.Repeat(" ", 2000), 2000},
		{"\x18e", strings.Repeat("\u0301", 1000), 200},
		{"", strings.Repeat("\x1b[c\x1b]4;1;?\a\x1b[>1u\x1b[22t", 5000), 10},
		{"\x1b[41m", "x\x1b[999999999b\x1b[H\x1b[999999999L\x1b[999999999S\x1b[999999999@\x1b[999999999I", 20},
		{"\x1b#8\x1b[?1049h\x1b#8\x1b[?1049l", strings.Repeat("\x1b]8;;http://"+long+"\ax\x1b]8;;\ay", 10), 2000},
	} {
		term.Feed([]byte(c.start))
		for repeated := []byte(c.repeated); c.times > 0; c.times-- {
			if _, replies := term.Feed(repeated); len(replies) > maxReplies+64 {
				t.Fatalf("%d bytes of replies", len(replies))
			}
		}
	}
	const limit = 28 << 20 // two full grids are 20 MB of it
	if used, redraw := heapInUse()-before, len(term.Redraw(nil, 0)); used > limit || redraw > 4<<20 {
		t.Fatalf("%d bytes in use, and a redraw of %d", used, redraw)
	}
	if took := time.Since(start); took > 30*time.Second {
		t.Fatal("took", took)
	}
}

func TestLearn(t *testing.T) {
	const answers = "\x1b]10;rgb:ffff/eeee/dddd\x1b\\\x1b]11;rgb:0000/1111/2222\a"
	for cut := len(answerStart); cut <= len(answers); cut++ {
		if strings.HasSuffix(answers[:cut], "\\\x1b") || strings.HasSuffix(answers[:cut], "\x1b]") {
			continue // these could be keys
		}
		term := New(10, 2)
		Equal(t, string(term.Learn([]byte("a"+answers[:cut])))+string(term.Learn([]byte(answers[cut:]+"b"))), "ab")
		_, replies := term.Feed([]byte("\x1b]10;?\x1b\\\x1b]11;?\a"))
		Equal(t, string(replies), answers)
	}
	for _, input := range []string{"\x1b", "\x1b]", "\x1b[A", "\x1b]12;rgb:0/0/0\a", "\x1b]11;rgb:\r", "\x1b]11;rgb:" + strings.Repeat("0", 99)} {
		Equal(t, string(New(10, 2).Learn([]byte(input))), input)
	}
}
