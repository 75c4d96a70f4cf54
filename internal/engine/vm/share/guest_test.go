package share

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
	. "lull/internal/testkit"
)

// guest speaks to a Server as a kernel would, or as none would.
type guest struct {
	testing.TB
	*Server
	// dir holds the folder, named shared, and things that must stay out of reach.
	dir  string
	opts Options

	sent  sync.Mutex
	heard map[byte][][]byte
}

func newGuest(t testing.TB, local ...string) *guest {
	g := &guest{TB: t, dir: t.TempDir(), heard: map[byte][][]byte{}}
	open := func(path string) int {
		fd := Must(unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0))
		t.Cleanup(func() { closeFD(fd) })
		return fd
	}
	// The server changes the working folder.
	back := Must(os.Getwd())
	t.Cleanup(func() { g.end(); OK(t, os.Chdir(back)) })
	g.host(`mkdir shared outside; echo secret > outside/a`)
	g.fill()
	g.opts = Options{Root: open(g.dir + "/shared"), ProcSelfFD: open("/proc/self/fd"), Attic: open(t.TempDir()), Local: local, Send: g.hear}
	g.start(nil)
	return g
}

// fill gives the folder its first contents, in place of any others.
func (g *guest) fill() {
	shared := g.dir + "/shared/"
	for _, entry := range Must(os.ReadDir(shared)) {
		OK(g, os.RemoveAll(shared+entry.Name()))
	}
	OK(g, errors.Join(os.MkdirAll(shared+"a/b", 0o755), os.WriteFile(shared+"b", []byte("text\n"), 0o644),
		os.Symlink("../outside", shared+"up"), os.Symlink(g.dir+"/outside/a", shared+"link")))
}

// outside changes if anything beyond the folder does.
func (g *guest) outside() (all string) {
	for _, name := range []string{".", "outside", "outside/a"} {
		st := Must(folder.Stat(unix.AT_FDCWD, filepath.Join(g.dir, name)))
		all += fmt.Sprintln(name, st.Mode, st.Nlink, st.Size, st.Mtime, st.Ctime)
	}
	return all
}

// dropAll is what a guest does that has no more use for the folder.
func (g *guest) dropAll() {
	g.inTurn(func() {
		for id, h := range g.handles {
			g.release(id, h)
		}
		for id, n := range g.nodes {
			g.forget(id, n.lookups)
		}
		Equal(g, len(g.nodes), 1)
		g.lastNode, g.lastHandle = fuse.RootID, 0
	})
}

func (g *guest) hear(parts ...[]byte) error {
	g.sent.Lock()
	defer g.sent.Unlock()
	g.heard[parts[0][0]] = append(g.heard[parts[0][0]], bytes.Join(parts[1:], nil))
	return nil
}

// take returns the messages of a kind since it was last asked for.
func (g *guest) take(kind byte) [][]byte {
	g.sent.Lock()
	defer g.sent.Unlock()
	defer delete(g.heard, kind)
	return g.heard[kind]
}

func (g *guest) host(script string) string {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = g.dir
	return strings.TrimSpace(string(Must(cmd.Output())))
}

func (g *guest) start(saved io.Reader) {
	g.Server = Must(New(g.opts, saved))
	g.Thaw()
}

// end frees what the end of a keeper would.
func (g *guest) end() {
	g.Freeze()
	g.Drain()
	g.dropAll()
	// This lets the pump end.
	g.inTurn(func() {
		g.frozen, g.cache.inotify, g.cache.acknowledged = false, -1, g.cache.announced
		g.changed.Broadcast()
	})
	_ = g.cache.file.Close()
}

func (g *guest) save() (*bytes.Buffer, error) {
	var saved bytes.Buffer
	g.Freeze()
	g.Drain()
	return &saved, g.Save(&saved)
}

func (g *guest) hibernate(meanwhile string) {
	saved := Must(g.save())
	if g.end(); meanwhile != "" {
		g.host(meanwhile)
	}
	g.start(saved)
}

// tell returns once the server has dealt with message.
func (g *guest) tell(message []byte) {
	done := make(chan struct{})
	g.Receive(message)
	g.inbox <- func() { g.awaitSyncs(); g.flush(); close(done) }
	<-done
}

func raw[T any](part T) []byte { return fuse.Bytes(&part) }
func text(s string) []byte     { return []byte(s + "\x00") }

func request(op fuse.Op, node uint64, parts ...[]byte) []byte {
	return slices.Concat(append([][]byte{{fuse.Kernel}, raw(fuse.InHeader{Op: op, Node: node, Unique: 2})}, parts...)...)
}

func (g *guest) ask(op fuse.Op, node uint64, parts ...[]byte) (*fuse.Request, unix.Errno) {
	g.tell(request(op, node, parts...))
	for _, message := range g.take(fuse.Kernel) {
		reply := &fuse.Request{Rest: message}
		if header := fuse.Take[fuse.OutHeader](reply); header.Unique != 0 {
			Equal(g, int(header.Size), len(message))
			return reply, unix.Errno(-header.Code)
		}
	}
	return new(fuse.Request), 0
}

func (g *guest) must(op fuse.Op, node uint64, parts ...[]byte) *fuse.Request {
	g.Helper()
	reply, errno := g.ask(op, node, parts...)
	Equal(g, errno, 0)
	return reply
}

func (g *guest) refused(want unix.Errno, op fuse.Op, node uint64, parts ...[]byte) {
	g.Helper()
	_, errno := g.ask(op, node, parts...)
	Equal(g, errno, want)
}

func (g *guest) walk(path string) uint64 {
	g.Helper()
	node := uint64(fuse.RootID)
	for name := range strings.SplitSeq(path, "/") {
		node = fuse.Take[fuse.EntryOut](g.must(fuse.Lookup, node, text(name))).Node
	}
	return node
}

func (g *guest) openFile(path string) uint64 {
	g.Helper()
	return fuse.Take[fuse.OpenOut](g.must(fuse.Open, g.walk(path), raw(uint64(unix.O_RDWR)))).Handle
}

func descriptors() int { return len(Must(filepath.Glob("/proc/self/fd/*"))) }
