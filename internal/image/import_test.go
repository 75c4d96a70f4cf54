package image

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"lull/api"
	"lull/internal/engine"
	. "lull/internal/testkit"
	"lull/internal/testkit/tars"
)

var (
	someLayer  = tars.Of(tars.File("BZh9 is no bzip2", 0o644, "text"))
	someConfig = fmt.Sprintf(`{"config": {"WorkingDir": "srv"}, "rootfs": {"diff_ids": ["%s", "%[1]s"]}}`, digestOf(someLayer))
	// Docker before 25 wrote a repeated layer as a link.
	oldDockerTar = tars.Of(
		tars.File("a/layer.tar", 0o644, string(someLayer)), tars.Symlink("b/layer.tar", "../a/layer.tar"), tars.File("c.json", 0o644, someConfig),
		tars.File("manifest.json", 0o644, `[{"Config": "c.json", "RepoTags": ["old:latest"], "Layers": ["a/layer.tar", "b/layer.tar"]}]`),
	)
)

// layoutTar keeps stored under the digest of someLayer.
func layoutTar(stored []byte) []byte {
	entries := []tars.Entry{tars.File("oci-layout", 0o644, "{}"), tars.File(blobName(digestOf(someLayer)), 0o644, string(stored))}
	add := func(text string) string {
		entries = append(entries, tars.File(blobName(digestOf([]byte(text))), 0o644, text))
		return fmt.Sprintf(`"digest": "%s"`, digestOf([]byte(text)))
	}
	manifest := add(fmt.Sprintf(`{"config": {"mediaType": "application/vnd.oci.image.config.v1+json", %s}, "layers": [{"digest": "%s"}, {"digest": "%[2]s"}]}`, add(someConfig), digestOf(someLayer)))
	index := add(`{"manifests": [{"platform": {"os": "unknown", "architecture": "unknown"}}, {` + manifest + `}]}`)
	return tars.Of(append(entries, tars.File("index.json", 0o644, `{"manifests": [{"annotations": {"io.containerd.image.name": "docker.io/library/new:1"}, `+index+`}]}`))...)
}

// readWhole goes through all that an import would read.
func readWhole(t *testing.T, as string, data []byte) (name string, p plan, err error) {
	a, err := readArchive(bytes.NewReader(data), t.TempDir())
	if err != nil {
		return "", p, err
	}
	defer func() { _ = a.Close() }()
	name, p, err = a.choose(t.Context(), as)
	for _, layer := range p.layers {
		var blob io.Reader
		if err == nil {
			blob, err = a.open(t.Context(), layer.blob)
		}
		if err == nil {
			_, err = io.Copy(io.Discard, checked(blob, layer.diffID))
		}
	}
	return name, p, err
}

func TestBothFormatsGiveTheSameLayers(t *testing.T) {
	oldName, old, err := readWhole(t, "", oldDockerTar)
	OK(t, err)
	newName, layout, err := readWhole(t, "", layoutTar(someLayer))
	OK(t, err)
	Equal(t, oldName+" "+newName+" "+old.config.Workdir, "old new:1 /srv")
	names := old.layerNames()
	Equal(t, fmt.Sprint(layout.layerNames(), names[0] == names[1]), fmt.Sprint(names, false))
	_, _, err = readWhole(t, "", layoutTar(tars.Of()))
	Contains(t, fmt.Sprint(err), "do not match its digest")
}

func TestEachCompression(t *testing.T) {
	packed := map[string][]byte{"none": someLayer}
	for kind, open := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser { return Must(zstd.NewWriter(w)) },
		"xz":   func(w io.Writer) io.WriteCloser { return Must(xz.NewWriter(w)) },
	} {
		var out bytes.Buffer
		w := open(&out)
		Must(w.Write(someLayer))
		OK(t, w.Close())
		packed[kind] = out.Bytes()
	}
	// Go has no writer of bzip2.
	if cmd := exec.Command("bzip2"); cmd.Err == nil {
		cmd.Stdin = bytes.NewReader(someLayer)
		packed["bzip2"] = Must(cmd.Output())
	}
	for kind, data := range packed {
		_, p, err := readWhole(t, "mine", data)
		Equal(t, fmt.Sprint(kind, p.source, err), fmt.Sprint(kind, digestOf(someLayer).String(), nil))
	}
}

func FuzzImport(f *testing.F) {
	for _, seed := range [][]byte{someLayer, oldDockerTar, layoutTar(someLayer)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, p, err := readWhole(t, "mine", data)
		if err != nil && api.AsError(err).Hint == "" || err == nil && (len(p.layers) == 0 || len(p.layers) > engine.MaxLayers) {
			t.Fatalf("it gave %d layers, and %v", len(p.layers), err)
		}
	})
}
