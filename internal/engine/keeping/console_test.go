package keeping

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	. "lull/internal/testkit"
)

func TestConsoleKeepsItsNewestPart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "console")
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 2 + 2*random.IntN(20_000)
		var all []byte
		var writes []io.Reader
		for range random.IntN(20) {
			data := make([]byte, random.IntN(limit/2+1))
			_, _ = rand.NewChaCha8([32]byte{byte(len(writes))}).Read(data)
			all, writes = append(all, data...), append(writes, bytes.NewReader(data))
		}
		file := Must(os.Create(path))
		Must(io.Copy(&Console{file: file, limit: int64(limit)}, io.MultiReader(writes...)))
		OK(t, file.Close())
		if kept := Must(os.ReadFile(path)); !bytes.HasSuffix(all, kept) || len(kept) > limit || len(kept) < min(len(all), limit/2) {
			t.Fatalf("seed %d: kept %d of %d bytes, with a limit of %d", seed, len(kept), len(all), limit)
		}
	}
}
