package share

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
)

// index describes a held file, which is the copies, then the index as JSON, then the
// index's offset as 8 little-endian bytes.
type index struct {
	Held    []*held  `json:"held"`
	Local   []string `json:"local,omitempty"`
	Watches []byte   `json:"watches,omitempty"`
}

// held describes something in the folder that a saved guest holds.
type held struct {
	Path []byte `json:"path"`
	folder.Likeness
	// Copy is the offset of the file's contents, if they were kept.
	Copy *int64 `json:"copy,omitempty"`

	file *file
}

// SaveHeld writes what the sentry holds to out, so that a restore can stand in
// for whatever the host has removed by then. The guest must be frozen.
// BeginRestore gives watches back.
func (s *Server) SaveHeld(out *os.File, watches []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	newest := map[string]*file{}
	for f, serial := range s.files {
		// Of two at one path, the older has been replaced.
		if path := f.Node().FilePath(); serial > s.files[newest[path]] {
			newest[path] = f
		}
	}
	var all []*held
	for path, f := range newest {
		if stat, err := folder.Stat(f.host.FD, ""); err == nil {
			all = append(all, &held{Path: []byte(path), Likeness: folder.LikenessOf(stat), file: f})
		}
	}
	slices.SortFunc(all, func(a, b *held) int { return cmp.Compare(a.Size, b.Size) })
	var end int64
	for _, h := range all {
		if !h.file.IsRegular() || h.file.stale || h.file.opens.Load() == 0 || end+h.Size > folder.CopyBudget {
			continue
		}
		fd, err := s.Reopen(h.file.host.FD, unix.O_RDONLY)
		if err != nil {
			continue
		}
		from := os.NewFile(uintptr(fd), string(h.Path))
		h.Size, err = io.Copy(out, io.NewSectionReader(from, 0, h.Size))
		_ = from.Close()
		if err != nil {
			return err
		}
		h.Copy, end = new(end), end+h.Size
	}
	text, err := json.Marshal(index{Held: all, Local: s.Local, Watches: watches})
	if err == nil {
		_, err = out.Write(binary.LittleEndian.AppendUint64(text, uint64(end)))
	}
	return err
}

func readIndex(in io.ReaderAt, size int64) (x index, err error) {
	var trailer [8]byte
	if _, err = in.ReadAt(trailer[:], size-8); err == nil {
		start := int64(min(binary.LittleEndian.Uint64(trailer[:]), uint64(size-8)))
		err = json.NewDecoder(io.NewSectionReader(in, start, size-8-start)).Decode(&x)
	}
	if err != nil {
		return index{}, fmt.Errorf("read the list of held files: %w", err)
	}
	return x, nil
}

func (x index) byPath() map[string]*held {
	byPath := map[string]*held{}
	for _, h := range x.Held {
		if h != nil {
			byPath[string(h.Path)] = h
		}
	}
	return byPath
}
