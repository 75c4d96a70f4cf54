package disktool

import (
	"math"
	"strings"
	"testing"

	"lull/internal/engine"
	. "lull/internal/testkit"
)

func TestALayersLimitsAddUp(t *testing.T) {
	b := budget{entries: engine.MaxLayerEntries - 2}
	OK(t, b.spend("/a", 0))
	Equal(t, b.spend(strings.Repeat("/long", 60), 0), errTooMany)
	b = budget{bytes: engine.MaxLayerBytes - 2}
	OK(t, b.spend("/a", 1))
	OK(t, b.spend("/negative", math.MinInt64))
	Equal(t, b.spend("/b", 2), errTooLarge)
	Equal(t, b.spend("/c", math.MaxInt64), errTooLarge)
}
