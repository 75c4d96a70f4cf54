package agent

import (
	"encoding/json"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func FuzzScrub(f *testing.F) {
	f.Add("model = \"a\"\n[servers.b]\nargs = [\"--token\", 'c'] # d\ne = \"\"\"\nf\"\"\"\n", "\n")
	f.Add(`{"a": [1, {"env": {"b": "c"}}], "d": "`, `"}`)
	const key = "sk-ant-api03-0123456789abcdefghij"
	a, _ := Named("codex")
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, name := range []string{"a.toml", "a.json", "a.md"} {
			text, err := a.Own.scrub(name, []byte(before+" "+key+" "+after))
			if !strings.Contains(before+after, key) {
				Equal(t, strings.Contains(text, key), false)
			}
			if err == nil && name == "a.json" {
				Equal(t, json.Valid([]byte(text)), true)
			}
		}
	})
}
