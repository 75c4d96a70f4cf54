package enginetest

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"lull/internal/engine"
	"lull/internal/testkit"
	"lull/internal/testkit/tars"
)

// stack adds a layer for each tar, over those given, and returns them all.
func (s *Sandbox) stack(layers []string, all ...[]byte) []string {
	s.Helper()
	for _, data := range all {
		// As long as a name may be.
		name := (rand.Text() + rand.Text())[:32]
		s.ok(s.Engine.AddLayer(s.ctx, name, bytes.NewReader(data), layers...))
		layers = append(layers, name)
	}
	return layers
}

func (s *Sandbox) bootOn(layers []string) {
	s.Helper()
	s.ok(s.Engine.NewDisk(s.ctx, s.Spec.ID, layers))
	s.Boot()
}

func (s *Sandbox) refuseLayer(data []byte, says string) {
	s.Helper()
	testkit.Contains(s, fmt.Sprint(s.Engine.AddLayer(s.ctx, "refused", bytes.NewReader(data), Layer)), says)
	testkit.Equal(s, s.Engine.HasLayer("refused"), false)
}

var layerCases = map[string]func(*Sandbox){
	"a layer removes, replaces and links to what is below it": func(s *Sandbox) {
		s.bootOn(s.stack([]string{Layer}, tars.Of(
			tars.Folder("t/kept", 0o2750).OwnedBy(5, 6), tars.File("t/kept/gone", 0o644, ""), tars.File("t/target", 0o4711, "linked").OwnedBy(7, 8),
			tars.File("t/opaque/old", 0o644, ""), tars.File("t/opaque/in/old", 0o644, ""), tars.File("t/folder/old", 0o644, ""), tars.File("t/file", 0o644, ""),
		), tars.Of(
			tars.Whiteout("t/kept/.wh.gone"), tars.File("t/kept/unlisted/new", 0o600, ""), tars.Link("t/link", "t/target"), tars.Whiteout("t/.wh.absent"),
			tars.File("t/opaque/in/new", 0o644, ""), tars.Whiteout("t/opaque/.wh..wh..opq"),
			tars.File("t/folder", 0o644, ""), tars.Whiteout("t/.wh.folder"), tars.Folder("t/file", 0o700), tars.File("bin/through-a-link", 0o644, ""),
		)))
		testkit.Equal(s, s.Sh(`cd /t; find * -printf '%p %M %U:%G\n' | sort; test link -ef target; cat link /usr/bin/through-a-link; test -L /bin`), strings.Join([]string{
			"file drwx------ 0:0", "folder -rw-r--r-- 0:0",
			"kept drwxr-s--- 5:6", "kept/unlisted drwxr-xr-x 0:0", "kept/unlisted/new -rw------- 0:0", "link -rws--x--x 7:8",
			"opaque drwxr-xr-x 0:0", "opaque/in drwxr-xr-x 0:0", "opaque/in/new -rw-r--r-- 0:0", "target -rws--x--x 7:8", "linked",
		}, "\n"))
	},
	"a hostile layer stays in its image": func(s *Sandbox) {
		outside := s.TempDir()
		secret, up := filepath.Join(outside, "secret"), strings.Repeat("../", 20)
		s.ok(os.WriteFile(secret, []byte("the host's"), 0o600))
		hostile := tars.Of(
			tars.File(up+outside+"/dots", 0o644, ""), tars.File(outside+"/absolute", 0o644, ""), tars.Whiteout(up+outside+"/.wh.secret"),
			tars.Symlink("out", outside), tars.File("out/link", 0o644, ""), tars.Symlink("up", up), tars.Whiteout("up"+outside+"/.wh.secret"),
			tars.Symlink("replaced", secret), tars.File("replaced", 0o777, "the image's"),
			tars.Special("disk", tar.TypeBlock), tars.Special("zero", tar.TypeChar), tars.Folder("etc", 0o755).With("user.overlay.opaque", "y"),
		)
		for _, layers := range [][]string{s.stack([]string{Layer}, hostile), append([]string{Layer}, s.stack(nil, hostile)...)} {
			s.bootOn(layers)
			testkit.Equal(s, s.Sh("ls "+outside+" | xargs; test -f /etc/issue -a ! -e /disk -a ! -e /zero"), "absolute dots link")
			s.Kill()
		}
		s.refuseLayer(tars.Of(tars.Link("stolen", up+secret)), "no such file")
		s.refuseLayer(tars.Of(tars.Symlink("out", outside), tars.Link("stolen", "out/secret")), "no such file")
		s.refuseLayer(tars.Of(tars.Whiteout("etc/.wh...")), "names nothing")
		s.refuseLayer(tars.Of(tars.File("f", 0o4755, "").OwnedBy(1<<32, 0)), "4294967296:0")
		testkit.Equal(s, len(testkit.Must(os.ReadDir(outside))), 1)
		testkit.Equal(s, string(testkit.Must(os.ReadFile(secret))), "the host's")
	},
	"an oversized or damaged layer is refused": func(s *Sandbox) {
		s.refuseLayer(tars.Claiming(engine.MaxLayerBytes+1), "limit of 64 GiB")
		s.refuseLayer(tars.Claiming(1000), "unexpected EOF")
		s.refuseLayer(bytes.Repeat([]byte("no tar "), 1000), "damaged")
	},
	"a disk stands on the most layers, and a sweep frees them": func(s *Sandbox) {
		layers := []string{Layer}
		for i := 1; i < engine.MaxLayers; i++ {
			layers = s.stack(layers, tars.Of(tars.File(fmt.Sprint("deep/", i), 0o644, "text"), tars.Whiteout(fmt.Sprint("deep/.wh.", i-100))))
		}
		s.bootOn(layers)
		s.Hibernate()
		s.Wake()
		testkit.Equal(s, s.Sh("ls /deep | wc -l"), "100")
		s.Kill()
		testkit.Must(s.Engine.SweepLayers(s.ctx, map[string]bool{Layer: true}))
		testkit.Equal(s, s.Engine.HasLayer(layers[2]), true)
		s.ok(s.Engine.RemoveDisk(s.ctx, s.Spec.ID))
		size := testkit.Must(s.Engine.LayerBytes(s.ctx, layers[2:]))
		if freed := testkit.Must(s.Engine.SweepLayers(s.ctx, map[string]bool{Layer: true, layers[1]: true})); size == 0 || freed < size {
			s.Fatalf("it freed %d bytes of %d", freed, size)
		}
		testkit.Equal(s, [2]bool{s.Engine.HasLayer(layers[1]), s.Engine.HasLayer(layers[2])}, [2]bool{true, false})
	},
	"files are read as a disk would have them": func(s *Sandbox) {
		layers := s.stack(nil,
			tars.Of(tars.File("d/gone", 0o600, "1"), tars.File("d/low", 0o600, "2").OwnedBy(9, 9), tars.File("other", 0o600, "3"), tars.Special("d/pipe", tar.TypeFifo)),
			tars.Of(tars.Whiteout("d/.wh.gone"), tars.File("f", 0o600, "4"), tars.Symlink("d/link", "/other")))
		var out bytes.Buffer
		s.ok(s.Engine.ReadLayers(s.ctx, layers, []string{"/d/", "/absent", "/f"}, &out))
		var got []string
		files := tar.NewReader(&out)
		for header, err := files.Next(); err == nil; header, err = files.Next() {
			got = append(got, header.Name+"="+string(testkit.Must(io.ReadAll(files))))
		}
		testkit.Equal(s, fmt.Sprint(got), "[d/low=2 f=4]")
	},
}
