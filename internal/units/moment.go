package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads a moment in now's zone: a date and time, the next time that a clock shows 08:30,
// or a duration from now. It gives the zero time for never.
func ParseTime(text string, now time.Time) (time.Time, error) {
	clean := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if strings.EqualFold(clean, Never) {
		return time.Time{}, nil
	} else if d, err := ParseDuration(strings.TrimPrefix(clean, "+")); err == nil {
		return now.Add(d), nil
	} else if at, err := time.Parse(time.RFC3339, strings.Replace(clean, " ", "T", 1)); err == nil {
		return at, nil
	}
	for _, clock := range []string{"15:04", time.TimeOnly} {
		if at, err := time.ParseInLocation(time.DateOnly+"T"+clock, strings.Replace(clean, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
		if shown, err := time.Parse(clock, clean); err == nil {
			onDay := func(day int) time.Time {
				return time.Date(now.Year(), now.Month(), day, shown.Hour(), shown.Minute(), shown.Second(), 0, now.Location())
			}
			if today := onDay(now.Day()); today.After(now) {
				return today, nil
			}
			return onDay(now.Day() + 1), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time: write one such as 08:30, 2030-01-31 08:30 or 90m", text)
}
