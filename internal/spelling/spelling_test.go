package spelling

import (
	"testing"

	. "lull/internal/testkit"
)

func TestDistance(t *testing.T) {
	Equal(t, [4]int{Distance("lab", "lab"), Distance("labb", "lab"), Distance("", "pi"), Distance("kitten", "sitting")}, [4]int{0, 1, 2, 3})
}
