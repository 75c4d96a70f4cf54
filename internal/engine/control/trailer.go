package control

import (
	"bytes"
	"encoding/binary"
)

// TrailerSize is that of the last part of PagesFile, which gVisor does not know of.
const TrailerSize = 4096

// Trailer returns what follows size bytes of pages: a mark, size, their CRC-32C and then zeros.
func Trailer(size int64, crc uint32) []byte {
	start := binary.BigEndian.AppendUint32(trailerFor(size), crc)
	return append(start, make([]byte, TrailerSize-len(start))...)
}

// IsTrailer reports whether data is the trailer for size bytes, of any checksum.
func IsTrailer(data []byte, size int64) bool { return bytes.HasPrefix(data, trailerFor(size)) }

func trailerFor(size int64) []byte {
	return binary.BigEndian.AppendUint64([]byte("lull pages crc32c"), uint64(size))
}
