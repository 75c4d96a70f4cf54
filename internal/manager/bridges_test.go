package manager

import (
	"regexp"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func TestOnlyWebLinksAreOpened(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com/a?b=c&d=%2F#e": "https://example.com/a?b=c&d=%2F#e", "HTTP://localhost:3000": "http://localhost:3000",
		"https://example.com/?q=a b\"é": "https://example.com/?q=a%20b%22%C3%A9",
		"file:///etc/passwd":            "", "javascript:alert(1)": "", "--flag": "", "/tmp/page.html": "", "https:///path": "", "vscode://open": "",
		"https://bank.example@other.example": "", "https://example.com/\x1b[2J": "", "https://example.com/" + strings.Repeat("a", 9000): "",
	} {
		got, err := cleanLink(text)
		Equal(t, got, want)
		Equal(t, err != nil, want == "")
	}
}

func FuzzCleanLink(f *testing.F) {
	f.Add("https://example.com/?a=\u202e`b`")
	f.Add(" http://example.com")
	plain := regexp.MustCompile(`^https?://[!#-&(-;=?-\[\]_a-z~]+$`)
	f.Fuzz(func(t *testing.T, text string) {
		if link, err := cleanLink(text); err == nil && !plain.MatchString(link) {
			t.Fatalf("%q became %q", text, link)
		}
	})
}
