package keeping

import (
	"fmt"
	"io"
	"os"
	"sync"

	"lull/internal/engine"
)

// Console appends to a file. When the file would pass limit, its
// first limit/2 bytes are dropped.
type Console struct {
	file  *os.File
	limit int64

	mu   sync.Mutex
	size int64
}

// NewConsole returns the Console of engine.Spec.
func NewConsole(file *os.File) *Console {
	size, _ := file.Seek(0, io.SeekEnd)
	return &Console{file: file, limit: engine.MaxConsole, size: size}
}

// Write takes up to half the limit. It never fails, because a guest must not block
// on a full disk.
func (c *Console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size+int64(len(data)) > c.limit {
		c.size, _ = io.Copy(io.NewOffsetWriter(c.file, 0), io.NewSectionReader(c.file, c.limit/2, c.size-c.limit/2))
		_ = c.file.Truncate(c.size)
	}
	n, _ := c.file.WriteAt(data, c.size)
	c.size += int64(n)
	return len(data), nil
}

// Report adds a line of the keeper's own.
func (c *Console) Report(line string) { _, _ = fmt.Fprintln(c, "lull-keeper:", line) }
