package screen

import (
	"fmt"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

// workloads returns about 1 MiB each of several kinds of output.
func workloads() []struct{ name, text string } {
	repeat := func(line func(i int) string) string {
		var text strings.Builder
		for i := 0; text.Len() < 1<<20; i++ {
			text.WriteString(line(i))
		}
		return text.String()
	}
	const words = "the quick brown fox jumps over the lazy dog and then naps in the warm sun "
	return []struct{ name, text string }{
		{"plain", repeat(func(i int) string { return fmt.Sprintf("%s%d\r\n", words[:40+i%35], i) })},
		{"unbroken", repeat(func(int) string { return words })},
		{"numbers", repeat(func(i int) string { return fmt.Sprintf("%d\r\n", 1000000+i) })},
		{"coloured", repeat(func(i int) string {
			return fmt.Sprintf("\x1b[1;32mok\x1b[0m %s\x1b[38;5;%dm%s\x1b[0m %d\r\n", words[:20], i%256, words[20:50], i)
		})},
		{"utf8", repeat(func(i int) string {
			return fmt.Sprintf("│ naïve café → привет, мир 日本語のテキスト ✓ %d\r\n", i)
		})},
		{"fullscreen", repeat(func(i int) string { return fmt.Sprintf("\x1b[%d;5H\x1b[3%dm%s\x1b[m\x1b[K", i%40+1, i%8, words[:50]) })},
	}
}

func benchmark(b *testing.B, write func(p []byte)) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			text := []byte(w.text)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				for i := 0; i < len(text); i += 32 << 10 {
					write(text[i:min(i+32<<10, len(text))])
				}
			}
		})
	}
}

func BenchmarkFeed(b *testing.B) {
	term := New(120, 40)
	benchmark(b, func(p []byte) { term.Feed(p) })
}

func BenchmarkFilter(b *testing.B) {
	var guard Guard
	var out []byte
	benchmark(b, func(p []byte) { out = guard.Filter(out[:0], p) })
}

func BenchmarkModes(b *testing.B) {
	var modes Modes
	benchmark(b, func(p []byte) { _, _ = modes.Write(p) })
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	for _, w := range workloads() {
		term, text := New(120, 40), []byte(w.text)
		var guard Guard
		var modes Modes
		var out []byte
		pass := func() {
			forward, _ := term.Feed(text)
			out = guard.Filter(out[:0], forward)
			_, _ = modes.Write(out)
		}
		pass()
		Equal(t, fmt.Sprint(w.name, testing.AllocsPerRun(2, pass)), fmt.Sprint(w.name, 0))
	}
}
