package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "lull/internal/testkit"
	"lull/internal/unixsock"
)

func TestCallersAreCountedAtAnyPath(t *testing.T) {
	for _, folder := range []string{"with space", strings.Repeat("long", 40)} {
		path := filepath.Join(t.TempDir(), folder, "host.sock")
		OK(t, os.Mkdir(filepath.Dir(path), 0o700))
		listener := Must(unixsock.Listen("unix", path))
		t.Run("", func(t *testing.T) {
			for n := range 3 {
				Equal(t, callers(os.Getpid(), "host.sock"), n)
				ours, theirs := Must(unixsock.Dial(t.Context(), "unix", path)), Must(listener.Accept())
				t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
				Equal(t, peerPID(ours), os.Getpid())
			}
		})
		OK(t, listener.Close())
	}
}
