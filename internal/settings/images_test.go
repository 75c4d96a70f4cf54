package settings

import (
	"fmt"
	"testing"

	"lull/internal/agent"
	"lull/internal/image"
	. "lull/internal/testkit"
)

func TestEachAgentIsABuiltInImage(t *testing.T) {
	for _, name := range agent.Names() {
		Equal(t, Must(ImageName(name+"+lab")), name)
		_, err := image.CleanNewName(name)
		Contains(t, fmt.Sprint(err), "built in")
	}
}
