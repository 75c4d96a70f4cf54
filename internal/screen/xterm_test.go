package screen

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "lull/internal/testkit"
)

// xterms is a process that runs any number of xterm.js terminals, each known by a name.
type xterms struct {
	t        *testing.T
	requests *json.Encoder
	answers  *json.Decoder
}

type xtermState struct {
	Screen, Scrollback, ScrollbackText []string
	Replies                            string
}

func startXterms(t *testing.T) *xterms {
	_, err := exec.LookPath("node")
	Need(t, err == nil, "node")
	node := exec.Command("node", "testdata/xterm.js")
	node.Env = append(os.Environ(), "NODE_PATH="+installXterm(t))
	node.Stderr = os.Stderr
	in, out := Must(node.StdinPipe()), Must(node.StdoutPipe())
	OK(t, node.Start())
	t.Cleanup(func() {
		OK(t, in.Close())
		OK(t, node.Wait())
	})
	return &xterms{t, json.NewEncoder(in), json.NewDecoder(out)}
}

// installXterm returns the folder of modules, and fills it if it is out of date.
func installXterm(t *testing.T) string {
	dir := filepath.Join(Root(), "bin", "xterm")
	want, stamp := Must(os.ReadFile("testdata/package.json")), filepath.Join(dir, "installed.json")
	if have, _ := os.ReadFile(stamp); !bytes.Equal(have, want) {
		_, err := exec.LookPath("npm")
		Need(t, err == nil, "npm")
		OK(t, os.MkdirAll(dir, 0o755))
		OK(t, os.WriteFile(filepath.Join(dir, "package.json"), want, 0o644))
		npm := exec.Command("npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
		npm.Dir = dir
		if out, err := npm.CombinedOutput(); err != nil {
			t.Fatalf("npm install: %v\n%s", err, out)
		}
		// npm notes here where each package came from, and does without the file.
		OK(t, os.RemoveAll(filepath.Join(dir, "node_modules", ".package-lock.json")))
		OK(t, os.WriteFile(stamp, want, 0o644))
	}
	return filepath.Join(dir, "node_modules")
}

func (x *xterms) create(name string, cols, rows int) {
	OK(x.t, x.requests.Encode(map[string]any{"name": name, "cols": cols, "rows": rows}))
}

func (x *xterms) write(name string, data []byte) {
	if len(data) > 0 {
		OK(x.t, x.requests.Encode(map[string]any{"name": name, "data": data}))
	}
}

func (x *xterms) state(name string) (state xtermState) {
	OK(x.t, x.requests.Encode(map[string]any{"name": name}))
	OK(x.t, x.answers.Decode(&state))
	return state
}
