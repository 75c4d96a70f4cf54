package gvisor

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/changes"
	"lull/internal/engine/vm/kit"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
	"lull/internal/testkit/tars"
)

// flattening has a kit whose path holds the loader's separators.
type flattening struct {
	*testing.T
	engine *Engine
	kit    kit.Kit
	layers []string
	file   string
}

func newFlattening(t *testing.T) *flattening {
	kits := filepath.Join(root, "kits")
	k, ok := kit.Current(kits)
	if !ok {
		OK(t, fixture.PlantKit(kits))
		k, _ = kit.Current(kits)
	}
	return &flattening{T: t, engine: Must(New(root, ownBuild)), kit: k, file: filepath.Join(t.TempDir(), "base?x")}
}

func (f *flattening) add(layer []byte) {
	name := rand.Text()
	OK(f, f.engine.AddLayer(f.Context(), name, bytes.NewReader(layer), f.layers...))
	f.layers = append(f.layers, name)
}

func (f *flattening) flatten() error { return f.kit.MakeBase(f.Context(), f.engine, f.layers, f.file) }

// ask returns debugfs's answer, with single spaces.
func (f *flattening) ask(request string) string {
	cmd := exec.Command("usr/lib64/ld-linux-x86-64.so.2", "--library-path", "usr/lib/x86_64-linux-gnu", "usr/sbin/debugfs", "-R", request, "/dev/stdin")
	base := Must(os.Open(f.file))
	defer func() { _ = base.Close() }()
	cmd.Dir, cmd.Stdin, cmd.Env = string(f.kit), base, []string{"TZ=UTC"}
	return strings.Join(strings.Fields(string(Must(cmd.Output()))), " ")
}

func (f *flattening) list(dir string) (names string) {
	for entry := range strings.FieldsSeq(f.ask("ls -p " + dir)) {
		if parts := strings.Split(entry, "/"); parts[1] != "0" && strings.Trim(parts[5], ".") != "" {
			names += parts[5] + " "
		}
	}
	return strings.TrimSpace(names)
}

func TestFlatteningShowsWhatAGuestWouldSee(t *testing.T) {
	const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	f, outside := newFlattening(t), t.TempDir()
	OK(t, os.WriteFile(outside+"/secret", []byte("the host's"), 0o644))
	f.add(tars.Of(
		tars.File("bin/su", 0o4755, "su").OwnedBy(1000, 42), tars.Link("bin/twin", "bin/su"),
		tars.File("bin/ping", 0o755, "ping").With("security.capability", netRaw),
		tars.Folder("closed", 0).OwnedBy(7, 7).With("user.note", "kept"), tars.File("closed/file", 0, "private").OwnedBy(7, 7),
		tars.File("d/gone", 0o644, ""), tars.File("d/changed", 0o644, "old"), tars.File("opaque/old", 0o644, ""),
		tars.Symlink("out", outside), tars.Symlink("secret", outside+"/secret"), tars.Special("pipe", tar.TypeFifo),
	))
	f.add(tars.Of(tars.Whiteout("d/.wh.gone"), tars.File("d/changed", 0o644, "new"), tars.Whiteout(".wh.opaque"), tars.File("opaque/new", 0o644, "")))
	OK(t, os.WriteFile(outside+"/sparse", []byte("start"), 0o644))
	OK(t, errors.Join(os.Truncate(outside+"/sparse", 64<<20), os.Rename(outside+"/secret", outside+"/other")))
	var sparse bytes.Buffer
	OK(t, changes.Write(&sparse, t.TempDir(), outside))
	f.add(sparse.Bytes())
	OK(t, os.Rename(outside+"/other", outside+"/secret"))
	OK(t, f.flatten())

	Equal(t, f.list("/"), "bin closed d opaque other out pipe secret sparse")
	Equal(t, f.list("d")+" "+f.list("opaque"), "changed new")
	Equal(t, f.ask("cat d/changed")+" "+f.ask("cat closed/file"), "new private")
	Contains(t, f.ask("stat /"), "Mode: 0755", "User: 0 Group: 0")
	Contains(t, f.ask("stat bin/su"), "Mode: 04755", "User: 1000 Group: 42", "Links: 2", fmt.Sprintf("mtime: %#x", tars.Modified.Unix()))
	Equal(t, f.ask("stat bin/twin"), f.ask("stat bin/su"))
	Contains(t, f.ask("stat bin/ping"), fmt.Sprintf("security.capability (20) = % x", netRaw))
	Contains(t, f.ask("stat closed"), "Mode: 0000", "User: 7 Group: 7", `user.note (4) = "kept"`)
	Contains(t, f.ask("stat out"), "Type: symlink")
	Contains(t, f.ask("stat secret"), "Type: symlink")
	Contains(t, f.ask("stat pipe"), "Type: FIFO")
	Contains(t, f.ask("stat sparse"), "Size: 67108864", "Blockcount: 8 ")
	for _, name := range []string{"/", "d", "d/changed", "opaque"} {
		Equal(t, strings.Contains(f.ask("stat "+name), "overlay"), false)
	}
	Equal(t, fmt.Sprint(Must(kit.FreeBlocks(f.file))), regexp.MustCompile(`Free blocks: (\d+)`).FindStringSubmatch(f.ask("stats -h"))[1])
}

func TestFlatteningNoLayersGivesAnEmptyDisk(t *testing.T) {
	f := newFlattening(t)
	OK(t, f.flatten())
	Equal(t, f.list("/"), "")
	Equal(t, Must(kit.FreeBlocks(f.file)), Must(kit.FreeBlocks(f.kit.Path(kit.Empty))))
}

func TestFlatteningNeedsEveryLayer(t *testing.T) {
	f := newFlattening(t)
	f.layers = []string{"absent"}
	Contains(t, fmt.Sprint(f.flatten()), "absent", "no such file")
	Equal(t, len(Must(os.ReadDir(filepath.Dir(f.file)))), 0)
}

// cramped runs a program where dir is a small file system.
type cramped struct {
	*Engine
	file string
	kib  int
}

func (c cramped) RunOver(ctx context.Context, layers []string, dir string, argv, env []string) error {
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dk small "${0%%/*}" && truncate -s %d "$0" && exec "$@"`, c.kib, kit.DiskBytes)
	return c.Engine.RunOver(ctx, layers, dir, append([]string{"/bin/sh", "-c", script, c.file}, argv...), append(env, "PATH=/usr/bin:/bin"))
}

func TestFlatteningReportsAFullStore(t *testing.T) {
	f := newFlattening(t)
	f.add(tars.Of(tars.File("large", 0o644, strings.Repeat("x", 1<<20))))
	for _, kib := range []int{4, 100, 600, 1100} {
		if err := f.kit.MakeBase(t.Context(), cramped{f.engine, f.file, kib}, f.layers, f.file); !errors.Is(err, unix.ENOSPC) {
			t.Errorf("with %d KiB: %v", kib, err)
		}
	}
}

func TestACanceledRunEndsItsProgram(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	OK(t, unix.Mkfifo(pipe, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		done <- Must(New(root, ownBuild)).RunOver(ctx, nil, "/", []string{"/bin/sh", "-c", `exec /bin/sleep 600 >"$0"`, pipe}, nil)
	}()
	output := Must(os.Open(pipe))
	defer func() { _ = output.Close() }()
	cancel()
	Equal(t, <-done, context.Canceled)
	Equal(t, len(Must(io.ReadAll(output))), 0)
}
