package share

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
	. "lull/internal/testkit"
)

// checkConfined also checks that the tree is sound.
func (g *guest) checkConfined(before string) {
	Equal(g, g.outside(), before)
	OK(g, filepath.Walk(g.dir+"/shared", func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		} else if info.IsDir() {
			return os.Chmod(path, 0o755)
		}
		Equal(g, info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSetuid|fs.ModeSetgid), 0)
		return nil
	}))
	g.inTurn(func() {
		for id, n := range g.nodes {
			Equal(g, id == fuse.RootID || n.lookups > 0 || len(n.children)+len(n.handles) > 0, true)
			Equal(g, n.parent == nil || n.parent.children[n.name] == n && g.nodes[n.parentID] == n.parent, true)
			names, _ := n.names()
			Equal(g, len(names) < maxDepth, true)
		}
	})
}

// someRequest returns one that is likely to be carried out.
func someRequest(r *rand.Rand, lastNode, lastHandle uint64) []byte {
	recent := func(last uint64) uint64 { return max(last, 1) - r.Uint64N(min(max(last, 1), 12)) }
	node := func() uint64 { return []uint64{fuse.RootID, recent(lastNode)}[r.IntN(2)] }
	name := func() []byte { return text([]string{"a", "b", "up", "link", "pin", "local", ".."}[r.IntN(7)]) }
	mode := []uint32{unix.S_IFREG, unix.S_IFDIR, unix.S_IFIFO, unix.S_IFCHR, unix.S_IFBLK, unix.S_IFLNK, 0}[r.IntN(7)] | 0o7777
	transfer := raw(fuse.TransferIn{Handle: recent(lastHandle), Size: 512})
	all := [][]byte{
		request(fuse.Lookup, node(), name()), request(fuse.Forget, node(), raw(r.Uint64N(3))), request(fuse.GetAttr, node()), request(fuse.ReadLink, node()),
		request(fuse.SetAttr, node(), raw(fuse.SetAttrIn{Valid: r.Uint32(), Mode: mode, Handle: recent(lastHandle)})),
		request(fuse.Symlink, node(), name(), text("../outside")), request(fuse.Mknod, node(), raw(fuse.MknodIn{Mode: mode}), name()),
		request(fuse.Mkdir, node(), raw(fuse.MkdirIn{Mode: mode}), name()), request(fuse.Unlink, node(), name()), request(fuse.Rmdir, node(), name()),
		request(fuse.Rename2, node(), raw(node()), raw(r.Uint64N(5)), name(), name()), request(fuse.Link, node(), raw(node()), name()),
		request(fuse.Open, node(), raw(r.Uint64())), request(fuse.OpenDir, node(), raw(uint64(0))), request(fuse.Create, node(), raw(fuse.CreateIn{Flags: r.Uint32(), Mode: mode}), name()),
		request(fuse.Read, 0, transfer), request(fuse.Write, 0, transfer, make([]byte, 512)), request(fuse.ReadDirPlus, 0, transfer),
		request(fuse.Release, 0, transfer), request(fuse.Seek, 0, transfer), append([]byte{fuse.Stale}, raw(r.Uint64())...),
	}
	return all[r.IntN(len(all))]
}

func TestAnyRequestsStayInTheFolderAndLeakNothing(t *testing.T) {
	for seed := range uint64(4) {
		r, g := rand.New(rand.NewPCG(seed, 0)), newGuest(t, "pin/local")
		before, open := g.outside(), descriptors()
		for i := range 6000 {
			g.tell(someRequest(r, g.lastNode, g.lastHandle))
			if i%1500 == 1499 {
				g.checkConfined(before)
				g.hibernate("cd shared; rm -rf a b; mkdir -p a/b; ln -s ../outside b")
			}
		}
		for _, message := range g.take(fuse.Kernel) {
			Equal(t, bytes.Contains(message, []byte("secret")), false)
		}
		g.end()
		// Each start leaves one for its pins.
		Equal(t, descriptors(), open+4-1)
	}
}

func FuzzRequests(f *testing.F) {
	r := rand.New(rand.NewPCG(0, 0))
	const separator = "\xfe\xfd"
	for range 4 {
		var all []byte
		for range 24 {
			all = append(append(all, someRequest(r, 4, 2)...), separator...)
		}
		f.Add(all)
	}
	g := newGuest(f, "pin/local")
	before := g.outside()
	f.Fuzz(func(t *testing.T, all []byte) {
		g.TB = t
		g.dropAll()
		g.fill()
		g.take(fuse.Stale)
		g.take(fuse.Events)
		g.openFile("b")
		g.walk("up")
		g.walk("a")
		for message := range bytes.SplitSeq(all, []byte(separator)) {
			// The disk must not be filled.
			if len(message) > 0 && fuse.Parse(message[1:]).Op != fuse.Allocate {
				g.tell(message)
			}
		}
		g.checkConfined(before)
		Equal(t, bytes.Contains(slices.Concat(g.take(fuse.Kernel)...), []byte("secret\n")) && !bytes.Contains(all, []byte("secret")), false)
	})
}

func FuzzRestore(f *testing.F) {
	g := newGuest(f, "pin/local")
	g.openFile("b")
	g.walk("a/b")
	g.walk("pin/local")
	whole, before := Must(g.save()).Bytes(), g.outside()
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, saved []byte) {
		g.TB = t
		restored, err := New(g.opts, bytes.NewReader(saved))
		if err == nil && restored.folder != nil {
			g.end()
			g.Server = restored
			g.Thaw()
		}
		g.checkConfined(before)
	})
}
