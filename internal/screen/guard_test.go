package screen

import (
	"strings"
	"testing"

	. "lull/internal/testkit"
)

// filterBytes filters output a byte at a time.
func filterBytes(g *Guard, output string) string {
	var out []byte
	for i := range len(output) {
		out = g.Filter(out, []byte{output[i]})
	}
	return string(out)
}

func checkFilter(t *testing.T, g Guard, output, want string) {
	t.Helper()
	whole := g
	Equal(t, string(whole.Filter(nil, []byte(output))), want)
	Equal(t, filterBytes(&g, output), want)
}

func TestGuardPassesOrdinaryOutput(t *testing.T) {
	for _, output := range []string{
		"text é日🌊\ufffd\r\n\t\b\a\x0e\x0f", "\x1b7\x1b8\x1bM\x1b=\x1b(0", "\x1b[38:2::1:2:3;4:3m\x1b[2J\x1b[5 q\x1b[?1049;2004h\x1b[4l",
		"\x1b[c\x1b[>c\x1b[6n\x1b[?u\x1b[>0q\x1b[?2026$p\x1b[14t\x1b[18t", "\x1b[22;0;0t\x1b[23;2t", "\x1b[>1u\x1b[<u\x1b[>4;2m",
		"\x1b]0;✳ title\a\x1b]133;A\x1b\\", "\x1b]4;1;rgb:ff/00/00\a\x1b]104\a\x1b]112\a", ColorQuery,
		"\x1b]8;id=1;HTTPS://example.com/a;b\a\x1b]8;;mailto:a@example.com\x1b\\\x1b]8;;\a",
	} {
		checkFilter(t, Guard{}, output, output)
	}
}

func TestGuardDropsWhatReachesPastTheScreen(t *testing.T) {
	for _, output := range []string{
		"\x1b]52;c;?\a", "\x1b]52;c;aGk=\x1b\\", "\x1b]052;c;?\a", "\x1b]5\n2;c;?\a", "\x1b]5522;type=read\a", "\x1b[?5522h", "\x1b[?5522$p",
		"\x1b[?4294972818h", "\x1b[21t", "\x1b[20t", "\x1b[021t", "\x1b[18;21t", "\x1b[22;0;21t", "\x1b[3;0;0t", "\x1b[8;1;1t", "\x1b[21:0t",
		"\x1b[i", "\x1b[5i", "\x1b[?5i", "\x1b[?2l", "\x1b[?3h", "\x1b[?38h", "\x1b[2h", "\x1b[1;1;1;1;1;1*y", "\x1b%@", "\x1b G", "\x1bk",
		"\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\", "\x1bPtmux;\x1b\x1b]0;a\x1b\x1b\\\x1b\\", "\x1bP$qm\x1b\\", "\x1b_Ga=q\x1b\\", "\x1b^a\x1b\\", "\x1bXa\x1b\\",
		"\x1b]1337;File=:AA\a", "\x1b]7;file:///\a", "\x1b]9;hello\a", "\x1b]50;?\a", "\x1b]8;;file:///etc\a", "\x1b]8;;ssh://example.com\a",
		"\x1b]0;a\u009c\u009d52;c;?\a", "\x1b]0;a\x9c\a", "\x1b]0;" + strings.Repeat("a", maxOSC) + "\a", "\x1b]4;1;$(a)\a",
		"\u009b", "\u0090", "\x05", "\x00", "\x7f", "\x1b[" + strings.Repeat("0", maxCSI) + "m",
	} {
		checkFilter(t, Guard{}, "a"+output+"b", "ab")
	}
}

func TestGuardRewrites(t *testing.T) {
	for _, c := range [][2]string{
		{"\x1b[?25;5522;1h", "\x1b[?25;1h"},
		{"\x9b21t\xc0\x9b\xed\xa0\x80", "\ufffd21t\ufffd\ufffd\ufffd\ufffd\ufffd"},
		{"\x1b]8;;http://a\ax\x1b]8;;file:///\ay", "\x1b]8;;http://a\ax" + closeLink + "y"},
		// What is dropped does not join its neighbours.
		{"\x1b\x1b[21t]52;c;?\a", "]52;c;?\a"},
		{"\x1b[2\x1bPa\x1b\\1t", "1t"},
		{"\x1b[2\x051t", ""},
		{"\x1b\u009b[21t", "[21t"},
		{"\xc2\x05\x9b21t", "\ufffd\ufffd21t"},
		{"\x1b]0;a\x1b]52;c;?\a", ""},
	} {
		checkFilter(t, Guard{}, c[0], c[1])
	}
}

func TestGuardHandsOverCopies(t *testing.T) {
	var copies []string
	g := Guard{Copy: func(text []byte) { copies = append(copies, string(text)) }}
	Equal(t, filterBytes(&g, "\x1b]52;c;aGk=\a\x1b]52;c;?\a\x1b]52;;dGhlcmU\x1b\\\x1b]52;c;!!\a\x1b]52;c;\a\x1b]52;c;a\a"), "")
	Equal(t, strings.Join(copies, ","), "hi,there")
}

func TestGuardTextOnly(t *testing.T) {
	checkFilter(t, Guard{TextOnly: true},
		"\x1b[31mé\x1b[m\t\r\n\a\b\x0e\x1b[2J\x1b[>4;2m\x1b[?25l\x1bc\x1b]0;a\a\x1b]8;;http://a\a\x1b[c", "\x1b[31mé\x1b[m\t\r\n")
}
