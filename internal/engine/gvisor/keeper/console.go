package keeper

import (
	"io"
	"os"
)

// copyBounded appends from to the empty file to, until from ends. When the file
// would pass limit, its older half is dropped. Write errors are ignored, because
// a guest must not block on a full disk.
func copyBounded(to *os.File, from io.Reader, limit int64) {
	buf := make([]byte, min(8<<10, limit/2))
	var size int64
	for {
		n, err := from.Read(buf)
		if size+int64(n) > limit {
			kept, _ := io.Copy(io.NewOffsetWriter(to, 0), io.NewSectionReader(to, size-limit/2, limit/2))
			size = kept
			_ = to.Truncate(size)
		}
		n, _ = to.WriteAt(buf[:n], size)
		size += int64(n)
		if err != nil {
			return
		}
	}
}
