package disktool

import (
	"archive/tar"
	"bytes"
	"os"
	"slices"
)

func isSparse(header *tar.Header) bool {
	return header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.major"] != ""
}

// holeWriter fills a file that is one hole, and leaves its blocks of zeros unwritten.
type holeWriter struct {
	file   *os.File
	offset int64
}

var zeroBlock [4096]byte

func (w *holeWriter) Write(data []byte) (int, error) {
	for block := range slices.Chunk(data, len(zeroBlock)) {
		if !bytes.Equal(block, zeroBlock[:len(block)]) {
			if _, err := w.file.WriteAt(block, w.offset); err != nil {
				return 0, err
			}
		}
		w.offset += int64(len(block))
	}
	return len(data), nil
}
