package share

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
)

var errDamaged = errors.New("the list of held files is damaged")

// restore takes up what a guest held, whatever the host has done since. It changes nothing in the folder.
func (s *Server) restore(x index, copies io.Reader) error {
	if len(x.Nodes) == 0 {
		return nil
	}
	if err := s.regrow(x.Nodes); err != nil {
		return err
	}
	s.lastNode, s.lastHandle = max(s.lastNode, x.LastNode), x.LastHandle
	for _, saved := range x.Nodes {
		var contents *io.LimitedReader
		if saved.Copied {
			contents = &io.LimitedReader{R: copies, N: saved.Size}
		}
		if err := s.takeUp(s.nodes[saved.ID], saved, contents); err != nil {
			return err
		}
	}
	for _, saved := range x.Nodes {
		if n := s.nodes[saved.ID]; n != nil {
			s.forget(n.id, 1)
		}
	}
	s.cache.announced, s.cache.acknowledged, s.missed = x.Announced, x.Announced, x.Missed
	s.watcher.Restore(x.Watches)
	s.distrust()
	return nil
}

// regrow makes the nodes, each with a spare lookup that keeps it until the restore is done.
func (s *Server) regrow(all []savedNode) error {
	for _, saved := range all {
		if saved.ID == fuse.RootID {
			continue
		} else if s.nodes[saved.ID] != nil || checkName(string(saved.Name)) != nil || saved.Lookups >= 1<<63 {
			return errDamaged
		}
		s.nodes[saved.ID] = &node{id: saved.ID, parentID: saved.Parent, name: string(saved.Name), mode: saved.Mode, lookups: saved.Lookups + 1, kept: -1}
		s.lastNode = max(s.lastNode, saved.ID)
	}
	for _, saved := range all {
		if n, dir := s.nodes[saved.ID], s.nodes[saved.Parent]; !saved.Nameless && n.id != fuse.RootID && dir != nil && dir.children[n.name] == nil {
			s.attach(n, dir, n.name)
		}
	}
	s.nodes[fuse.RootID].pinChildren()
	return nil
}

func (n *node) pinChildren() {
	for name, child := range n.children {
		if child.pin = n.pin.Child(name); child.pin != nil {
			child.pinChildren()
		}
	}
}

// takeUp finds n's file again or stands in for it, and opens its handles. It uses up contents, if there are any.
func (s *Server) takeUp(n *node, saved savedNode, contents *io.LimitedReader) (err error) {
	if !s.recognise(n, saved.Likeness) {
		s.detach(n)
		n.identity, n.size = identity{saved.Inode, saved.Born}, saved.Size
		if contents != nil {
			if n.kept, err = s.folder.StandIn(unix.S_IFREG|saved.Mode&^unix.S_IFMT, contents); err != nil {
				return err
			}
			n.private = true
		}
	}
	if err := skip(contents); err != nil || len(saved.Handles) == 0 {
		return err
	}
	f, missing := s.find(n)
	if missing == nil {
		defer f.Close()
	}
	for id, access := range saved.Handles {
		access = safeFlags(access) &^ unix.O_TRUNC
		h := folder.Handle{FD: -1}
		if missing == nil {
			// The host may have locked it away, say by running it. The wake goes on.
			if opened, err := f.Open(access, true); err == nil {
				h = opened
			}
		}
		s.addHandle(id, n, h, access)
	}
	return nil
}

// recognise reports whether what is at n's path passes for n.
func (s *Server) recognise(n *node, was folder.Likeness) bool {
	names, attached := n.names()
	if !attached || len(names) == 0 || n.pin != nil {
		return attached
	}
	f, err := s.folder.Find(names, nil)
	if err != nil {
		return false
	}
	defer f.Close()
	st, err := f.Stat()
	if err != nil || !was.IsStill(st) {
		return false
	}
	n.become(st)
	return true
}

func skip(contents *io.LimitedReader) (err error) {
	if contents == nil {
		return nil
	} else if seeker, ok := contents.R.(io.Seeker); ok {
		_, err = seeker.Seek(contents.N, io.SeekCurrent)
		return err
	}
	_, err = io.Copy(io.Discard, contents)
	return err
}
