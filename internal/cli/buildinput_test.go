package cli

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

// sent returns the files that a build in dir would be sent.
func sent(t *testing.T, dir string) string {
	var data bytes.Buffer
	OK(t, Must(openBuildInput(filepath.Join(dir, "Dockerfile"), dir)).pack(&data))
	var names []string
	for r := tar.NewReader(&data); ; {
		header, err := r.Next()
		if err != nil {
			return strings.Join(names, " ")
		} else if header.Typeflag != tar.TypeDir {
			names = append(names, strings.TrimPrefix(header.Name, "./"))
		}
	}
}

func TestOnlyWhatIsNotIgnoredIsSent(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		OK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	for _, name := range []string{"a.md", "d/b.md", "d/c", "d/e/f.md"} {
		write(name, "")
	}
	write("Dockerfile", "FROM lab\n copy . .")
	for patterns, want := range map[string]string{
		"*.md":               "d/b.md d/c d/e/f.md",
		"**/*.md\r\n# d\r\n": "d/c",
		"/d/":                "a.md",
		"*\n!d/e":            "d/e/f.md",
		"*\n!*.md":           "a.md",
		"d\n!*/*.md":         "a.md d/b.md",
		"d\n!**/f.md":        "a.md d/e/f.md",
	} {
		write(".dockerignore", "\uFEFF.dockerignore\nDockerfile\n"+patterns)
		Equal(t, sent(t, dir), want)
	}
	write("Dockerfile.dockerignore", "*\n!d/c")
	Equal(t, sent(t, dir), "d/c")
	write("Dockerfile", "FROM lab\nRUN add copy\nCOPY --from=x . .")
	Equal(t, sent(t, dir), "")
}
