package units

import (
	"fmt"
	"testing"
	"time"

	. "lull/internal/testkit"
)

func TestTimes(t *testing.T) {
	now := time.Date(2030, 1, 31, 9, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2030-01-31 09:30:00", "+1d": "2030-02-01 08:00:00", "9:30": "2030-01-31 08:30:00", " 08:59:30\r\n": "2030-02-01 07:59:30",
		"2030-03-01 10:00": "2030-03-01 09:00:00", "2030-03-01t10:00:05z": "2030-03-01 10:00:05", "Never": "0001-01-01 00:00:00",
	} {
		Equal(t, Must(ParseTime(text, now)).UTC().Format(time.DateTime), want)
	}
	for _, text := range []string{"", "soon", "25:00", "2030-02-30 10:00", "-5m", "8"} {
		_, err := ParseTime(text, now)
		Contains(t, fmt.Sprint(err), "is not a time")
	}
}

func FuzzTime(f *testing.F) {
	f.Add("2030-03-01 10:00")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := ParseTime(text, time.Now()); err != nil && !at.IsZero() {
			t.Fatal("both a time and an error")
		}
	})
}
