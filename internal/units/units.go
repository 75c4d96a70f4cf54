// Package units reads and writes sizes and durations as people type them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Never is the word for a duration that does not end.
const Never = "never"

const number = `^(\d{1,12}(?:\.\d{1,12})?|\.\d{1,12})\s*`

// These are compiled at their first use, which most commands never get to.
var (
	sizePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(number + `([kmgt])(?:i?b|i)?$`) })
	daysPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(number + `d$`) })
)

// ParseMiB reads a size such as 2G, 2GiB, 512m or 1.5 GB, rounding up to whole
// MiB. Every unit is a power of 1024. A bare number is refused as ambiguous.
func ParseMiB(text string) (int, error) {
	match := sizePattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size: write a number and a unit, such as 512M or 2G", text)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	mib := math.Ceil(value * math.Pow(1024, float64(strings.Index("kmgt", match[2])-1)))
	if mib > math.MaxInt32 {
		return 0, fmt.Errorf("%q is too large", text)
	}
	return int(mib), nil
}

// FormatBytes writes a size to about three digits.
func FormatBytes(bytes int64) string {
	value, unit := float64(bytes), 0
	names := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1000 && unit < len(names)-1 {
		value, unit = value/1024, unit+1
	}
	digits := 0
	if value < 10 && value != math.Trunc(value) {
		digits = 1
	}
	return strconv.FormatFloat(value, 'f', digits, 64) + " " + names[unit]
}

// ParseDuration reads a duration such as 90s, 1h30m or 30d. It gives 0 for 0 and
// for never.
func ParseDuration(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if clean == Never {
		return 0, nil
	}
	if days := daysPattern().FindStringSubmatch(clean); days != nil {
		value, _ := strconv.ParseFloat(days[1], 64)
		clean = strconv.FormatFloat(value*24, 'f', -1, 64) + "h"
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 30s, 10m or 7d", text)
	}
	return d, nil
}
