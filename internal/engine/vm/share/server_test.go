package share

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
	. "lull/internal/testkit"
)

func TestOnlyOneEntryCanBeNamed(t *testing.T) {
	g := newGuest(t)
	root, file := raw(uint64(fuse.RootID)), raw(g.walk("b"))
	for _, name := range []string{"", ".", "..", "../outside", "a/b", "/etc", "up/a"} {
		for op, parts := range map[fuse.Op][][]byte{
			fuse.Lookup: {text(name)}, fuse.Unlink: {text(name)}, fuse.Rmdir: {text(name)}, fuse.Symlink: {text(name), text("b")}, fuse.Link: {file, text(name)},
			fuse.Mkdir: {raw(fuse.MkdirIn{}), text(name)}, fuse.Mknod: {raw(fuse.MknodIn{Mode: unix.S_IFREG}), text(name)}, fuse.Create: {raw(fuse.CreateIn{}), text(name)},
			fuse.Rename: {root, text("b"), text(name)}, fuse.Rename2: {root, raw(uint64(0)), text(name), text("new")},
		} {
			g.refused(unix.EINVAL, op, fuse.RootID, parts...)
		}
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	g := newGuest(t)
	before := g.outside()
	up, link, dir := g.walk("up"), g.walk("link"), g.walk("a")
	g.refused(unix.ENOTDIR, fuse.Lookup, up, text("a"))
	g.refused(unix.EPERM, fuse.OpenDir, up, raw(uint64(0)))
	g.refused(unix.EPERM, fuse.Open, link, raw(uint64(0)))
	g.refused(unix.EOPNOTSUPP, fuse.SetAttr, link, raw(fuse.SetAttrIn{Valid: fuse.SetMode}))
	g.refused(unix.EPERM, fuse.SetAttr, link, raw(fuse.SetAttrIn{Valid: fuse.SetSize}))
	g.must(fuse.SetAttr, link, raw(fuse.SetAttrIn{Valid: fuse.SetModified}))
	g.must(fuse.Link, fuse.RootID, raw(link), text("second"))
	Equal(t, g.outside(), before)
	// Even the folder that it knew is not followed out.
	g.host("mv shared/a outside/moved; ln -s ../outside/moved shared/a")
	g.refused(unix.ENOENT, fuse.Mkdir, dir, raw(fuse.MkdirIn{}), text("new"))
}

func TestKnownFilesHoldNoDescriptors(t *testing.T) {
	g := newGuest(t)
	g.host("cd shared; seq 200 | xargs mkdir")
	before := descriptors()
	var all []byte
	for i := range 200 {
		dir := g.walk(fmt.Sprint(i + 1))
		g.must(fuse.GetAttr, dir)
		all = append(all, raw(fuse.Forgotten{Node: dir, Count: 1})...)
	}
	Equal(t, descriptors(), before)
	g.must(fuse.BatchForget, 0, raw(uint64(200)), all)
	g.inTurn(func() { Equal(t, fmt.Sprint(len(g.nodes), len(g.cache.byWatch)), "1 1") })
}

func TestAGuestCannotUseUpTheDescriptors(t *testing.T) {
	g := newGuest(t)
	file, handle := g.walk("b"), g.openFile("b")
	g.must(fuse.Unlink, fuse.RootID, text("b"))
	var limit unix.Rlimit
	OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	errno, opened := unix.Errno(0), uint64(0)
	for ; errno == 0 && opened <= limit.Cur; opened++ {
		_, errno = g.ask(fuse.Open, file, raw(uint64(0)))
	}
	Equal(t, errno, unix.ENFILE)
	for range 200 {
		g.must(fuse.Mknod, fuse.RootID, raw(fuse.MknodIn{Mode: unix.S_IFREG}), text("new"))
		g.must(fuse.Rename, fuse.RootID, raw(uint64(fuse.RootID)), text("new"), text("old"))
	}
	Equal(t, uint64(descriptors()) < limit.Cur-100, true)
	Equal(t, fuse.Take[fuse.AttrOut](g.must(fuse.GetAttr, file)).Attr.Size, 5)
	Contains(t, Must(g.save()).String(), "text\n")
	g.Thaw()
	g.must(fuse.Release, file, raw(handle))
}

func TestPathsCanBeLongerThanTheHostTakes(t *testing.T) {
	g := newGuest(t)
	dir := uint64(fuse.RootID)
	for range 40 {
		dir = fuse.Take[fuse.EntryOut](g.must(fuse.Mkdir, dir, raw(fuse.MkdirIn{Mode: 0o755}), text(strings.Repeat("x", 255)))).Node
	}
	g.hibernate("")
	g.must(fuse.Mkdir, dir, raw(fuse.MkdirIn{Mode: 0o755}), text("last"))
}

func TestOnlyTheHostsChangesAreAnnounced(t *testing.T) {
	g := newGuest(t)
	file, handle := g.walk("b"), g.openFile("b")
	g.must(fuse.Write, file, raw(fuse.TransferIn{Handle: handle, Size: 1}), []byte("x"))
	g.must(fuse.Release, file, raw(handle))
	g.must(fuse.Mkdir, fuse.RootID, raw(fuse.MkdirIn{Mode: 0o755}), text("own"))
	g.must(fuse.Rename, fuse.RootID, raw(uint64(fuse.RootID)), text("own"), text("moved"))
	g.must(fuse.Rmdir, fuse.RootID, text("moved"))
	Equal(t, len(g.take(fuse.Stale)), 0)
	g.host("echo > shared/b; touch shared/new")
	g.must(fuse.StatFS, 0)
	stale := slices.Concat(g.take(fuse.Stale)...)
	Contains(t, string(stale), string(fuse.AppendInvalidation(nil, file, true)), string(fuse.AppendExpiry(nil, fuse.RootID, "new")))
}

func TestAllIsStaleOnceEventsHaveBeenLost(t *testing.T) {
	g := newGuest(t)
	file := g.walk("b")
	g.Freeze()
	g.host(`cd shared; yes 'x y' | head -n $(cat /proc/sys/fs/inotify/max_queued_events) | xargs touch; echo > b`)
	g.Thaw()
	Equal(t, len(g.take(fuse.Prune)), 1)
	Contains(t, string(slices.Concat(g.take(fuse.Stale)...)), string(fuse.AppendInvalidation(nil, file, true)))
}

func TestAListingSurvivesASaveAndDeletions(t *testing.T) {
	g := newGuest(t, "x", "y/z")
	g.host("cd shared; mkdir x; seq 300 | xargs touch")
	handle := fuse.Take[fuse.OpenOut](g.must(fuse.OpenDir, fuse.RootID, raw(uint64(0)))).Handle
	var names []string
	for d, size := (fuse.Dirent{}), uint32(40); ; size = 1024 {
		reply := g.must(fuse.ReadDir, fuse.RootID, raw(fuse.TransferIn{Handle: handle, Offset: d.Next, Size: size}))
		if len(reply.Rest) == 0 {
			break
		}
		for len(reply.Rest) > 0 {
			d = fuse.Take[fuse.Dirent](reply)
			names, reply.Rest = append(names, string(reply.Rest[:d.NameSize])), reply.Rest[(d.NameSize+7)&^7:]
		}
		g.ask(fuse.Unlink, fuse.RootID, text(names[len(names)-1]))
		g.hibernate("")
	}
	Equal(t, len(names), 300+len(strings.Fields(". .. a b up link x y")))
	Equal(t, len(slices.Compact(slices.Sorted(slices.Values(names)))), len(names))
}

func TestASaveKeepsWhatOnlyTheGuestHasOrFails(t *testing.T) {
	g := newGuest(t)
	file, handle := g.walk("b"), g.openFile("b")
	resize := func(size uint64) {
		g.must(fuse.SetAttr, file, raw(fuse.SetAttrIn{Valid: fuse.SetSize | fuse.SetHandle, Handle: handle, Size: size}))
	}
	g.must(fuse.Unlink, fuse.RootID, text("b"))
	resize(privateBudget + 1)
	_, err := g.save()
	Contains(t, fmt.Sprint(err), "deleted files")
	g.Thaw()
	resize(65 << 20)
	g.hibernate("")
	Equal(t, string(g.must(fuse.Read, file, raw(fuse.TransferIn{Handle: handle, Size: 4})).Rest), "text")
}
