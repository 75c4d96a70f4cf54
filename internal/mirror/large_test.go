package mirror

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
)

func TestALargeFileIsCaughtWhateverWasWrittenMeanwhile(t *testing.T) {
	for seed := range uint64(40) {
		random, dir := rand.New(rand.NewPCG(seed, 7)), t.TempDir()
		f := &File{From: filepath.Join(dir, "from"), To: filepath.Join(dir, "to")}
		source := Must(os.Create(f.From))
		edit := func() {
			for range random.IntN(12) {
				offset, size := random.Int64N(2<<20), 1+random.IntN(1<<random.IntN(19))
				switch random.IntN(6) {
				case 0:
					_ = source.Truncate(offset)
				case 1:
					_ = unix.Fallocate(int(source.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, int64(size))
				default:
					_, _ = source.WriteAt(bytes.Repeat([]byte{byte(random.IntN(4))}, size), offset)
				}
			}
		}
		edit()
		edited := make(chan struct{})
		go func() { edit(); close(edited) }()
		OK(t, f.Approach(t.Context()))
		<-edited
		edit()
		OK(t, f.Finish(t.Context()))
		OK(t, source.Close())
		if !bytes.Equal(Must(os.ReadFile(f.From)), Must(os.ReadFile(f.To))) {
			t.Fatalf("seed %d: the copy differs", seed)
		}
	}
}
