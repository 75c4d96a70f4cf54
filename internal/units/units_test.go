package units

import (
	"fmt"
	"testing"
	"time"

	. "lull/internal/testkit"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{"2G": 2048, "2GiB": 2048, " 1.5 gb\r\n": 1536, "512m": 512, "512Mi": 512, "1k": 1, ".5T": 1 << 19} {
		Equal(t, Must(ParseMiB(text)), want)
	}
	for _, text := range []string{"", "512", "-1G", "1e3M", "G", "2 gigs", "999999T", "1,5G"} {
		_, err := ParseMiB(text)
		Contains(t, fmt.Sprint(err), fmt.Sprintf("%q is", text))
	}
	for bytes, want := range map[int64]string{512: "512 B", 1 << 20: "1 MiB", 1010 << 10: "1.0 MiB", 1536 << 20: "1.5 GiB", 1 << 52: "4096 TiB"} {
		Equal(t, FormatBytes(bytes), want)
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1H 30M": 90 * time.Minute, "1.5d": 36 * time.Hour, "Never": 0, "0": 0} {
		Equal(t, Must(ParseDuration(text)), want)
	}
	for _, text := range []string{"", "10", "-1s", "soon", "999999999d"} {
		_, err := ParseDuration(text)
		Contains(t, fmt.Sprint(err), "is not a duration")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "30d", "1h2m", "never"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if mib, err := ParseMiB(text); err == nil {
			Equal(t, Must(ParseMiB(fmt.Sprint(mib, "M"))), mib)
		}
		if d, err := ParseDuration(text); err == nil {
			Equal(t, Must(ParseDuration(d.String())), d)
		}
	})
}
