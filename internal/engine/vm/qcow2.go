package vm

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// writeQcow2 makes and syncs a qcow2 file, of version 3, that has no cluster of data. It names no
// backing file: QEMU is told of that, and so follows no name that a file might hold.
func writeQcow2(path string, size uint64) error {
	const (
		clusterBits = 16
		cluster     = 1 << clusterBits
		// The clusters after the header.
		countTable, countBlock, l1Table, end = 1 * cluster, 2 * cluster, 3 * cluster, 4 * cluster
		// An entry of the L1 table leads to a cluster of 8-byte entries.
		perL1Entry = cluster / 8 * cluster
	)
	header := struct {
		magic                                   [4]byte
		version                                 uint32
		backingOffset                           uint64
		backingSize, clusterBits                uint32
		size                                    uint64
		encryption, l1Size                      uint32
		l1Offset, countTableOffset              uint64
		countTableClusters, snapshots           uint32
		snapshotsOffset                         uint64
		incompatible, compatible, autoclearable uint64
		countOrder, headerLength                uint32
	}{
		magic: [4]byte{'Q', 'F', 'I', 0xfb}, version: 3, clusterBits: clusterBits, size: size,
		l1Size: uint32((size + perL1Entry - 1) / perL1Entry), l1Offset: l1Table, countTableOffset: countTable, countTableClusters: 1,
		countOrder: 4, headerLength: 104,
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for offset, part := range map[int64]any{0: header, countTable: uint64(countBlock), countBlock: [end / cluster]uint16{1, 1, 1, 1}} {
		err = errors.Join(err, binary.Write(io.NewOffsetWriter(f, offset), binary.BigEndian, part))
	}
	return errors.Join(err, f.Truncate(end), f.Sync(), f.Close())
}
