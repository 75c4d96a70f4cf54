package ram

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Mapping is a process's private mapping of a File.
type Mapping struct {
	// Pagemap and Memory are the process's pagemap and mem, from /proc.
	Pagemap, Memory io.ReaderAt
	Address         int64
}

// changed returns, for each of that many pages, whether the process has a copy of its own.
func (m Mapping) changed(pages int64) ([]bool, error) {
	const present, swapped, ofFile = 1 << 63, 1 << 62, 1 << 61
	own, entries := make([]bool, pages), make([]byte, 256<<10)
	for page := int64(0); page < pages; {
		part := entries[:min(int64(len(entries)), (pages-page)*8)]
		if _, err := m.Pagemap.ReadAt(part, (m.Address/pageSize+page)*8); err != nil {
			return nil, fmt.Errorf("find the pages that have changed: %w", err)
		}
		for ; len(part) > 0; part, page = part[8:], page+1 {
			entry := binary.NativeEndian.Uint64(part)
			own[page] = entry&(present|swapped) != 0 && entry&ofFile == 0
		}
	}
	return own, nil
}

// Update makes the file the same as a mapping whose process stands still. It syncs nothing. What
// the process sees does not change, even if this fails, and it can be repeated.
func (f File) Update(ctx context.Context, m Mapping) error {
	before, err := f.readSums()
	if err != nil {
		return err
	}
	hole, err := f.holes()
	if err != nil {
		return err
	}
	changed, err := m.changed(int64(len(hole)))
	if err != nil {
		return err
	}
	// What the guest has freed since the last time is a hole now.
	table := slices.Clone(before)
	for page, isHole := range hole {
		if isHole {
			table.set(int64(page), 0)
		}
	}
	runs := slices.Collect(runsOf(int64(len(changed)), func(page int64) bool { return changed[page] }))
	var next, unwritten atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range 2 {
		workers.Go(func() error {
			buffer := make([]byte, maxRun*pageSize)
			for i := next.Add(1) - 1; i < int64(len(runs)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				if err := f.copyRun(m, runs[i], buffer, table, hole); err != nil {
					return err
				}
				// The disk works while the rest is copied.
				const batch = 1024
				if unwritten.Add(runs[i].count) >= batch {
					unwritten.Store(0)
					_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
				}
			}
			return context.Cause(ctx)
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	block := func(s sums, i int64) []byte { return s[i*pageSize : min((i+1)*pageSize, int64(len(s)))] }
	for r := range runsOf((int64(len(table))+pageSize-1)/pageSize, func(i int64) bool { return !bytes.Equal(block(before, i), block(table, i)) }) {
		if _, err := f.WriteAt(table[r.first*pageSize:min((r.first+r.count)*pageSize, int64(len(table)))], f.Size+r.first*pageSize); err != nil {
			return err
		}
	}
	return nil
}

// copyRun leaves a hole where it would only write zeros into one.
func (f File) copyRun(m Mapping, r run, buffer []byte, table sums, hole []bool) error {
	if _, err := m.Memory.ReadAt(buffer[:r.count*pageSize], m.Address+r.first*pageSize); err != nil {
		return fmt.Errorf("read the guest's memory: %w", err)
	}
	page := func(i int64) []byte { return buffer[i*pageSize:][:pageSize] }
	for i := range r.count {
		table.set(r.first+i, sumOf(page(i)))
	}
	for part := range runsOf(r.count, func(i int64) bool { return !hole[r.first+i] || !bytes.Equal(page(i), zeros[:]) }) {
		if _, err := f.WriteAt(buffer[part.first*pageSize:][:part.count*pageSize], (r.first+part.first)*pageSize); err != nil {
			return err
		}
	}
	return nil
}
