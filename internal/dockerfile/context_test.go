package dockerfile

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// tarOf takes NAME=TEXT, NAME*=TEXT for a program, NAME->TARGET and NAME=>OTHER. Times and owners are random.
func tarOf(entries ...string) *bytes.Buffer {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, entry := range entries {
		h, text := &tar.Header{Mode: 0o644, Uid: rand.N(9999), ModTime: time.Unix(rand.Int64N(1e9), 0)}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, other, ok := strings.Cut(entry, "=>"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, other
		} else if h.Name, text, _ = strings.Cut(entry, "="); strings.HasSuffix(h.Name, "*") {
			h.Name, h.Mode = strings.TrimSuffix(h.Name, "*"), 0o755
		}
		h.Size = int64(len(text))
		_ = w.WriteHeader(h)
		_, _ = io.WriteString(w, text)
	}
	_ = w.Close()
	return &data
}

func readContext(t testing.TB, r io.Reader) (*Context, error) {
	spool := Must(os.CreateTemp(t.TempDir(), ""))
	t.Cleanup(func() { _ = spool.Close() })
	return ReadContext(r, spool)
}

func contextOf(t testing.TB, entries ...string) *Context {
	return Must(readContext(t, tarOf(entries...)))
}

func TestNamesAndLinksStayInTheContext(t *testing.T) {
	c := contextOf(t, "./d/a=one", "../../b=two", "same=>./d/a", "rel->d/../../../d", "d/abs->/b", "out->/etc/passwd", "loop->loop")
	for name, want := range map[string]string{"/b": "two", "/same": "one", "/rel/a": "one", "/rel/abs": "two"} {
		file, _, err := openTop(c, name)
		OK(t, err)
		Equal(t, string(Must(io.ReadAll(file))), want)
	}
	for _, name := range []string{"/out", "/loop", "/b/x"} {
		_, err := c.open(name)
		Equal(t, api.IsCode(err, api.CodeNotFound), true)
	}
	Equal(t, fmt.Sprint(Must(match(context.Background(), c, []string{"/*/a*", "/none*", "/[b]"}))), "[/d/a /d/abs /rel/a /rel/abs /b]")
}

func TestACopyDependsOnJustWhatItReads(t *testing.T) {
	key := func(entries ...string) string {
		return hashOf(target(t, "FROM lab\nCOPY d *.txt /to/", Options{Context: contextOf(t, entries...)}).steps[0].action)
	}
	first := key("d/e/a=1", "d/l->x", "b.txt=2")
	Equal(t, key("other=3", "b.txt=2", "d/l->x", "d/e/a=1"), first)
	for _, changed := range []string{"d/e/a=2", "d/e/a*=1", "d/e/new=", "d/l->y", "b.txt=", "c.txt="} {
		if key("d/e/a=1", "d/l->x", "b.txt=2", changed) == first {
			t.Error("the cache would not notice", changed)
		}
	}
}

func TestUnsoundContextsAreRefused(t *testing.T) {
	var huge bytes.Buffer
	OK(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "a", Size: api.MaxContextBytes + 1}))
	var deep []string
	for i := range api.MaxContextFiles/2000 + 1 {
		deep = append(deep, fmt.Sprint(i, strings.Repeat("/d", 2000), "="))
	}
	for r, want := range map[io.Reader]string{
		strings.NewReader("not a tar"):       "not a sound",
		io.LimitReader(tarOf("a=long"), 514): "not a sound",
		tarOf("l->d", "l/a="):                "not in a folder",
		tarOf("a=>b"):                        "another name",
		&huge:                                "over 4",
		tarOf(deep...):                       "250000 files",
	} {
		_, err := readContext(t, r)
		Equal(t, api.IsCode(err, api.CodeInvalid), true)
		Contains(t, err.Error(), want)
	}
}
