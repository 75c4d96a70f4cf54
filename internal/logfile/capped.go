package logfile

import (
	"io"
	"os"
)

// Capped writes to a file that other processes append to as well. Past Limit bytes, the
// file's end is copied to Path+".1" and the file is emptied; after a rename, they would
// go on filling the old one. One goroutine at a time may write.
type Capped struct {
	// File is Path, opened to append.
	File  *os.File
	Path  string
	Limit int64
}

func (c Capped) Write(p []byte) (int, error) {
	if info, err := c.File.Stat(); err == nil && info.Size() > 0 && info.Size()+int64(len(p)) > c.Limit {
		// On a full disk the copy is lost, and the room is freed.
		c.setAside(max(0, info.Size()-c.Limit))
		_ = c.File.Truncate(0)
	}
	return c.File.Write(p)
}

func (c Capped) setAside(offset int64) {
	from, err := os.Open(c.Path)
	if err != nil {
		return
	}
	defer func() { _ = from.Close() }()
	if to, err := os.OpenFile(c.Path+".1", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		_, _ = io.Copy(to, io.NewSectionReader(from, offset, c.Limit))
		_ = to.Close()
	}
}
