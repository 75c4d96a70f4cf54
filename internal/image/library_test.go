package image

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"testing"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
	. "lull/internal/testkit"
)

// sweeper notes what the last sweep was to keep.
type sweeper struct {
	engine.Layers
	kept []string
}

func (s *sweeper) SweepLayers(_ context.Context, keep map[string]bool) (int64, error) {
	s.kept = slices.Sorted(maps.Keys(keep))
	return 0, nil
}

func newLibrary(t *testing.T) (*Library, *sweeper) {
	db, s := Must(store.Open(filepath.Join(t.TempDir(), "db"))), new(sweeper)
	t.Cleanup(func() { _ = db.Close() })
	return Must(Open(Options{
		Store: db, Layers: s, Publish: func(api.Event) {}, Hold: func() func() { return func() {} }, Needed: func() map[string][]string { return nil },
	})), s
}

func (l *Library) add(name string, kind api.ImageKind, layers ...string) (store.Image, error) {
	return l.Make(context.Background(), name, func(context.Context, *Job) (store.Image, error) { return store.Image{Kind: kind, Layers: layers}, nil })
}

func TestPruneKeepsWhatIsNamedOrHeld(t *testing.T) {
	l, s := newLibrary(t)
	for _, kind := range []api.ImageKind{api.ImageTemplate, api.ImageBuilt, api.ImageImported, api.ImagePulled} {
		Must(l.add(string(kind), kind, "old-"+string(kind)))
		Must(l.add(string(kind), kind, "new-"+string(kind)))
	}
	Must(l.Make(t.Context(), "built", func(ctx context.Context, job *Job) (store.Image, error) {
		job.KeepLayer("draft")
		Must(job.Record("", store.Image{Kind: api.ImageStep, Layers: []string{"step"}}))
		Equal(t, len(Must(l.Prune(ctx, false)).Removed), 4)
		Contains(t, fmt.Sprint(s.kept), "draft", "step", "new-pulled")
		current, _ := l.Current("built")
		return current, nil
	}))
	Equal(t, Must(l.Prune(t.Context(), true)).Steps, 1)
	Equal(t, fmt.Sprint(s.kept), "[new-built new-imported new-template]")
	Equal(t, fmt.Sprint(Must(Open(l.Options)).List()), fmt.Sprint(l.List()))
}

func TestABuildOnItsWayToASandboxIsKept(t *testing.T) {
	l, s := newLibrary(t)
	old := Must(l.add("app", api.ImagePulled, "old"))
	Must(l.add("app", api.ImagePulled, "new"))
	// The sandbox takes it just after it was looked at.
	l.Needed = func() map[string][]string {
		Must(l.Pin(old.Build))()
		return nil
	}
	Must(l.Prune(t.Context(), true))
	Equal(t, fmt.Sprint(slices.Contains(s.kept, "old"), slices.Contains(s.kept, "new")), "true false")
	_, named := l.Current("app")
	Equal(t, named, false)
}

func TestNoImageIsDeeperThanTheLimit(t *testing.T) {
	l, _ := newLibrary(t)
	Must(l.add("deep", api.ImageBuilt, make([]string, engine.MaxLayers)...))
	_, err := l.add("deep", api.ImageBuilt, make([]string, engine.MaxLayers+1)...)
	Contains(t, fmt.Sprint(err), "201 layers, and the limit is 200")
}

func TestPlainHTTPIsOnlyForThisMachine(t *testing.T) {
	remote := Remote{Proxy: func(*url.URL) (*url.URL, error) { return nil, nil }, Roots: x509.NewCertPool}
	for reference, want := range map[string]error{"127.0.0.1:1/a": nil, "localhost/a": nil, "[::1]:1/a": nil, "10.1.2.3/a": errPlainHTTP, "a.test/a": errPlainHTTP} {
		_, way, err := remote.route(reference)
		OK(t, err)
		_, err = way.(*http.Transport).Proxy(&http.Request{URL: &url.URL{Scheme: "http"}})
		Equal(t, err, want)
	}
}
