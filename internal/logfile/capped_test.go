package logfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func TestCappedKeepsTheEndAndItsOtherWriters(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	open := func() *os.File {
		f := Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	log, other, all := Capped{File: open(), Path: path, Limit: 100}, open(), strings.Repeat("old\n", 99)
	Must(other.WriteString(all))
	for n := range 50 {
		Must(fmt.Fprintln(other, -n))
		Must(fmt.Fprintln(log, n))
		all += fmt.Sprintln(-n) + fmt.Sprintln(n)
		aside, latest := string(Must(os.ReadFile(path+".1"))), string(Must(os.ReadFile(path)))
		if len(aside) < 90 || max(len(aside), len(latest)) > 100 || !strings.HasSuffix(all, aside+latest) {
			t.Fatalf("after %d: %q and %q", n, aside, latest)
		}
	}
}
