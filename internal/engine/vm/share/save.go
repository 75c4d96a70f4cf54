package share

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
)

// privateBudget bounds the open files that only the guest has. A save keeps them all, or fails.
const privateBudget = 1 << 30

// index describes a saved server, which is the index's size as 8 little-endian bytes, the index as
// JSON, and then the copies in the order of their nodes.
type index struct {
	// HandedOver says that the guest serves itself, and leaves the rest empty.
	HandedOver bool            `json:"handed_over,omitempty"`
	Local      []string        `json:"local,omitempty"`
	Nodes      []savedNode     `json:"nodes,omitempty"`
	LastNode   uint64          `json:"last_node"`
	LastHandle uint64          `json:"last_handle"`
	Announced  uint64          `json:"announced"`
	Watches    []byte          `json:"watches,omitempty"`
	Missed     []control.Event `json:"missed,omitempty"`
}

type savedNode struct {
	folder.Likeness
	ID       uint64 `json:"id"`
	Parent   uint64 `json:"parent"`
	Name     []byte `json:"name"`
	Nameless bool   `json:"nameless,omitempty"`
	Lookups  uint64 `json:"lookups"`
	// Handles gives the access mode of each.
	Handles map[uint64]uint32 `json:"handles,omitempty"`
	Copied  bool              `json:"copied,omitempty"`
}

// Save writes what a later Server needs to carry on. It comes after Drain or New, and can be repeated.
func (s *Server) Save(w io.Writer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.bequest) > 0 {
		_, err := w.Write(s.bequest)
		return err
	} else if s.folder == nil {
		return writeIndex(w, index{HandedOver: true})
	}
	x := index{Local: s.folder.Local, LastNode: s.lastNode, LastHandle: s.lastHandle, Announced: s.cache.announced, Watches: s.watcher.Save()}
	x.Missed, x.Nodes = s.missed, s.describeNodes()
	err := s.chooseCopies(x.Nodes)
	if err == nil {
		err = writeIndex(w, x)
	}
	for _, saved := range x.Nodes {
		if err == nil && saved.Copied {
			err = s.copyOut(w, s.nodes[saved.ID], saved.Size)
		}
	}
	return err
}

// describeNodes returns them smallest first.
func (s *Server) describeNodes() (all []savedNode) {
	likenesses := map[*node]folder.Likeness{}
	for _, n := range s.nodes {
		likenesses[n] = folder.Likeness{Mode: n.mode}
		if st, err := s.stat(n); err == nil {
			likenesses[n] = folder.LikenessOf(st)
		}
	}
	handles := map[*node]map[uint64]uint32{}
	for id, h := range s.handles {
		if handles[h.node] == nil {
			handles[h.node] = map[uint64]uint32{}
		}
		handles[h.node][id] = h.access
	}
	for _, n := range s.nodes {
		all = append(all, savedNode{Likeness: likenesses[n], ID: n.id, Parent: n.parentID, Name: []byte(n.name), Nameless: n.parent == nil, Lookups: n.lookups, Handles: handles[n]})
	}
	slices.SortFunc(all, func(a, b savedNode) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (s *Server) chooseCopies(all []savedNode) error {
	shared, private := int64(folder.CopyBudget), int64(privateBudget)
	for i := range all {
		saved, n, room := &all[i], s.nodes[all[i].ID], &shared
		if n.private {
			room = &private
		}
		if n.fileType() != unix.S_IFREG || len(n.handles) == 0 {
			continue
		}
		file, err := s.readHeld(n)
		if errors.Is(err, unix.ESTALE) {
			continue
		} else if err == nil {
			_ = file.Close()
		}
		switch {
		case err == nil && saved.Size <= *room:
			saved.Copied, *room = true, *room-saved.Size
		case n.private && err != nil:
			return fmt.Errorf("keep the deleted file %.100q: %w", n.name, err)
		case n.private:
			return fmt.Errorf("programs hold over 1 GiB of deleted files in the shared folder, such as %.100q", n.name)
		}
	}
	return nil
}

func (s *Server) readHeld(n *node) (*os.File, error) {
	for h := range n.handles {
		if h.FD >= 0 && h.access != unix.O_WRONLY {
			// This works even if the guest has used up its descriptors.
			fd, err := duplicate(h.FD)
			return os.NewFile(uintptr(fd), n.name), err
		}
	}
	f, err := s.findHeld(n)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	h, err := f.Open(unix.O_RDONLY, false)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(h.FD), n.name), nil
}

func (s *Server) copyOut(w io.Writer, n *node, size int64) error {
	file, err := s.readHeld(n)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	copied, err := io.Copy(w, io.NewSectionReader(file, 0, size))
	if err == nil {
		// The host may have just cut the file short.
		_, err = w.Write(make([]byte, size-copied))
	}
	return err
}

func writeIndex(w io.Writer, x index) error {
	text, err := json.Marshal(x)
	if err == nil {
		_, err = w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...))
	}
	return err
}

// readIndex also returns the bytes that it read. An empty reader has an empty index.
func readIndex(saved io.Reader) (x index, head []byte, err error) {
	var read bytes.Buffer
	if _, err = io.CopyN(&read, saved, 8); read.Len() == 0 && errors.Is(err, io.EOF) {
		return x, nil, nil
	}
	if err == nil {
		_, err = io.CopyN(&read, saved, int64(binary.LittleEndian.Uint64(read.Bytes())))
	}
	if err == nil {
		err = json.Unmarshal(read.Bytes()[8:], &x)
	}
	if err != nil {
		return index{}, nil, fmt.Errorf("read the list of held files: %w", err)
	}
	return x, read.Bytes(), nil
}

// handOver gives the guest what it needs to serve itself.
func (s *Server) handOver() {
	for part := range slices.Chunk(s.bequest, fuse.MaxData) {
		s.post(fuse.Handover, part)
	}
	s.bequest = nil
}
