package dockerfile

import (
	"regexp"
	"strings"

	"lull/api"
)

// How much of a failed command's output its error repeats.
const (
	lastBytes = 2000
	lastLines = 10
)

// output passes a command's guarded output on, and remembers its end.
type output struct {
	tell func(api.BuildEvent)
	end  []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.tell(api.BuildEvent{Output: string(p)})
	o.end = append(o.end, p...)
	o.end = o.end[max(0, len(o.end)-lastBytes):]
	return len(p), nil
}

var colours = regexp.MustCompile("\x1b\\[[0-9;:]*m")

// last returns the last lines, indented and with no colours.
func (o *output) last() string {
	text := colours.ReplaceAllString(strings.ToValidUTF8(string(o.end), ""), "")
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return ""
	}
	return "  " + strings.Join(lines[max(0, len(lines)-lastLines):], "\n  ")
}
