package sentry

import (
	"cmp"
	"hash/crc32"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"

	"lull/internal/engine/control"
)

// summing ends the pages with their checksum, taken while the disk is busy with them. The
// host would have to read them all back.
type summing struct {
	stateio.AsyncWriter
	unsummed [][]byte
	size     int64
	crc      uint32
}

func (w *summing) AddWrite(id int, file stateio.SourceFile, r memmap.FileRange, data []byte) {
	w.AsyncWriter.AddWrite(id, file, r, data)
	w.unsummed = append(w.unsummed, data)
}

func (w *summing) AddWritev(id int, total uint64, file stateio.SourceFile, rs []memmap.FileRange, parts []unix.Iovec) {
	w.AsyncWriter.AddWritev(id, total, file, rs, parts)
	for _, part := range parts {
		w.unsummed = append(w.unsummed, stateio.SliceFromIovec(part))
	}
}

func (w *summing) Wait(done []stateio.Completion, atLeast int) ([]stateio.Completion, error) {
	before := len(done)
	if len(w.unsummed) > 0 {
		// Writes begin only with a wait.
		var err error
		if done, err = w.AsyncWriter.Wait(done, 0); err != nil {
			return done, err
		}
		table := crc32.MakeTable(crc32.Castagnoli)
		for _, data := range w.unsummed {
			w.crc, w.size = crc32.Update(w.crc, table, data), w.size+int64(len(data))
		}
		w.unsummed = w.unsummed[:0]
	}
	if missing := atLeast - (len(done) - before); missing > 0 {
		return w.AsyncWriter.Wait(done, missing)
	}
	return done, nil
}

func (w *summing) Finalize() error {
	// Direct I/O needs aligned memory.
	trailer, err := unix.Mmap(-1, 0, control.TrailerSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(trailer) }()
	copy(trailer, control.Trailer(w.size, w.crc))
	w.AsyncWriter.AddWrite(0, nil, memmap.FileRange{End: control.TrailerSize}, trailer)
	done, err := w.AsyncWriter.Wait(nil, 1)
	if err != nil {
		return err
	}
	return cmp.Or(done[0].Err, w.AsyncWriter.Finalize())
}
