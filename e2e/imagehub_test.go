package e2e

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"lull/internal/settings"
	. "lull/internal/testkit"
	"lull/internal/testkit/tars"
)

// In every test, Docker Hub is a registry on the loopback that has nothing.
func init() {
	_ = os.Setenv(settings.DockerMirrorVariable, httptest.NewServer(newImageRegistry()).URL)
	_ = os.Unsetenv("DOCKER_CONFIG")
}

func newImageRegistry() http.Handler {
	return registry.New(registry.Logger(log.New(io.Discard, "", 0)))
}

// hub is a world whose Docker Hub is a registry that the test fills. Repositories under
// private/ take a token, which is given for the login me:word.
type hub struct {
	*world
	// address is the registry's front, and back takes pushes.
	address, back string
	front         http.Handler

	mu      sync.Mutex
	fetches map[string]int
	// meddle answers for a blob, given its true bytes.
	meddle map[string]func(http.ResponseWriter, []byte)
}

func newHub(w *world) *hub {
	h, inner := &hub{world: w, fetches: map[string]int{}, meddle: map[string]func(http.ResponseWriter, []byte){}}, newImageRegistry()
	h.front = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if user, word, _ := r.BasicAuth(); r.URL.Path == "/token" && user+":"+word == "me:word" {
			_, _ = io.WriteString(out, `{"token": "member"}`)
		} else if r.URL.Path == "/token" {
			_, _ = io.WriteString(out, `{"token": "stranger"}`)
		} else if token := r.Header.Get("Authorization"); token == "" || strings.Contains(r.URL.Path, "/private/") && token != "Bearer member" {
			out.Header().Set("WWW-Authenticate", `Bearer realm="`+map[bool]string{true: "http", false: "https"}[r.TLS == nil]+"://"+r.Host+`/token"`)
			out.WriteHeader(http.StatusUnauthorized)
		} else if meddle := h.count(path.Base(r.URL.Path)); meddle != nil {
			honest := httptest.NewRecorder()
			inner.ServeHTTP(honest, r)
			meddle(out, honest.Body.Bytes())
		} else {
			inner.ServeHTTP(out, r)
		}
	})
	front, back := httptest.NewServer(h.front), httptest.NewServer(inner)
	w.Cleanup(front.Close)
	w.Cleanup(back.Close)
	h.address, h.back = front.Listener.Addr().String(), back.Listener.Addr().String()
	w.env = append(w.env, settings.DockerMirrorVariable+"="+front.URL)
	return h
}

func (h *hub) count(digest string) func(http.ResponseWriter, []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fetches[digest]++
	return h.meddle[digest]
}

func (h *hub) fetchesOf(layer v1.Layer) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fetches[Must(layer.Digest()).String()]
}

func (h *hub) meddleWith(layer v1.Layer, meddle func(http.ResponseWriter, []byte)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.meddle[Must(layer.Digest()).String()] = meddle
}

func (h *hub) push(reference string, image remote.Taggable) {
	h.Helper()
	OK(h, remote.Push(Must(name.ParseReference(h.back+"/"+reference)), image))
}

// storedLayers counts drafts too.
func (w *world) storedLayers() int {
	return len(Must(os.ReadDir(filepath.Join(w.home, "gvisor", "layers"))))
}

func gzipLayer(tar []byte) v1.Layer {
	return Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(tar)), nil }, tarball.WithCompressedCaching))
}

func noteLayer(text string) v1.Layer { return gzipLayer(tars.Of(tars.File("note", 0o644, text))) }

func ociImage(config v1.Config, layers ...v1.Layer) v1.Image {
	base := Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}}))
	return Must(mutate.AppendLayers(base, layers...))
}

func withConfig(image v1.Image, change func(*v1.ConfigFile)) v1.Image {
	file := Must(image.ConfigFile()).DeepCopy()
	change(file)
	return Must(mutate.ConfigFile(image, file))
}

// bareLayer has /bare, and nothing else.
var bareLayer = sync.OnceValue(func() v1.Layer {
	file := filepath.Join(scratch, "bare")
	build := exec.Command("scripts/go", "build", "-trimpath", "-ldflags=-s -w", "-o", file, "./e2e/testdata/bare")
	build.Dir, build.Stderr = Root(), os.Stderr
	if err := build.Run(); err != nil {
		panic(err)
	}
	return gzipLayer(tars.Of(tars.File("bare", 0o755, string(Must(os.ReadFile(file))))))
})
