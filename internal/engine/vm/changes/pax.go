package changes

import (
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// The tar is written here because archive/tar cannot write a file with holes.

const blockBytes = 512

const (
	typeFile    = '0'
	typeLink    = '1'
	typeSymlink = '2'
	typeFolder  = '5'
	typeFifo    = '6'
	typeRecords = 'x'
)

type header struct {
	kind           byte
	name, target   string
	mode, uid, gid uint32
	size           int64
	modified       unix.Timespec
	records        []byte
}

// record adds a PAX record, whose length counts its own digits.
func (h *header) record(key string, value any) {
	rest := fmt.Sprintf(" %s=%v\n", key, value)
	length := len(rest)
	for length != len(rest)+len(strconv.Itoa(length)) {
		length++
	}
	h.records = fmt.Append(h.records, length, rest)
}

// makeSparse changes h to GNU's sparse format 1.0, and returns the map that precedes the spans.
func (h *header) makeSparse(spans []span) []byte {
	h.record("GNU.sparse.major", 1)
	h.record("GNU.sparse.minor", 0)
	h.record("GNU.sparse.name", h.name)
	h.record("GNU.sparse.realsize", h.size)
	// An empty span marks the end, for a file that ends in a hole.
	spans = append(slices.Clip(spans), span{start: h.size})
	sparseMap := fmt.Appendln(nil, len(spans))
	h.size = 0
	for _, s := range spans {
		sparseMap = fmt.Appendf(sparseMap, "%d\n%d\n", s.start, s.length)
		h.size += s.length
	}
	sparseMap = append(sparseMap, padding(int64(len(sparseMap)))...)
	h.size += int64(len(sparseMap))
	return sparseMap
}

// writeHeader puts in a record every field that might not fit the old header.
func (l *layer) writeHeader(h header) error {
	h.record("path", h.name)
	if h.target != "" {
		h.record("linkpath", h.target)
	}
	h.record("size", h.size)
	h.record("uid", h.uid)
	h.record("gid", h.gid)
	if seconds, nanos := h.modified.Unix(); seconds < 0 && nanos > 0 {
		h.record("mtime", fmt.Sprintf("-%d.%09d", -(seconds+1), 1e9-nanos))
	} else {
		h.record("mtime", fmt.Sprintf("%d.%09d", seconds, nanos))
	}
	records := header{kind: typeRecords, name: "PaxHeader", size: int64(len(h.records))}
	_, err := l.out.Write(slices.Concat(records.block(), h.records, padding(records.size), h.block()))
	return err
}

// block returns the ustar header.
func (h *header) block() []byte {
	const maxSize = 1<<33 - 1
	b := make([]byte, blockBytes)
	copy(b[:100], h.name)
	// The mode, the two ids, the size, the time, and blanks for the checksum.
	copy(b[100:], fmt.Sprintf("%07o\x00%07o\x00%07o\x00%011o\x00%011o\x00%8s", h.mode, 0, 0, min(h.size, maxSize), 0, ""))
	b[156] = h.kind
	copy(b[157:257], h.target)
	copy(b[257:], "ustar\x0000")
	sum := 0
	for _, c := range b {
		sum += int(c)
	}
	copy(b[148:], fmt.Sprintf("%06o\x00", sum))
	return b
}

func padding(size int64) []byte { return make([]byte, -size&(blockBytes-1)) }

func (l *layer) close() error {
	if _, err := l.out.Write(make([]byte, 2*blockBytes)); err != nil {
		return err
	}
	return l.out.Flush()
}
