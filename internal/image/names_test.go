package image

import (
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

var someDigest = "@sha256:" + strings.Repeat("ab", 32)

var spellings = map[string]string{
	"python:3.12": "python:3.12", "docker.io/library/python:3.12": "python:3.12", "index.docker.io/python": "python", "library/x:latest": "x",
	"docker.io/team/app": "team/app", "docker.io/library/a/b": "library/a/b", "docker.io/a.b/c": "docker.io/a.b/c", "Docker.IO/python": "python",
	"Registry.Example.com:5000/a/b:V1": "registry.example.com:5000/a/b:V1", "localhost/app": "localhost/app", "[::1]:5000/app": "[::1]:5000/app",
	"python:3.12" + someDigest: "python" + someDigest,
	"lab:latest":               "lab", "docker.io/library/pi": "library/pi", "pi:2": "pi:2",
	"claude-code+docker.io/library/python:3.12": "claude-code+python:3.12", "pi+lab:latest": "pi+lab",
}

func TestEachImageHasOneSpelling(t *testing.T) {
	for text, want := range spellings {
		Equal(t, Must(CleanName(text)), want)
	}
	for _, text := range []string{"", "Python", "a b", "a:", "a@sha256:00", "https://a.test/b", "a.test/../b", "a//b", "/a", "./a", "-a", "a:..", "+a", "a+", "a+b+c", "é", strings.Repeat("a", 500)} {
		if clean, err := CleanName(text); !api.IsCode(err, api.CodeInvalid) {
			t.Errorf("%q gave %q, %v", text, clean, err)
		}
	}
	for _, text := range []string{"lab", "codex:latest", labBase, "pi+mine", "mine" + someDigest} {
		if clean, err := CleanNewName(text); !api.IsCode(err, api.CodeInvalid) {
			t.Errorf("%q gave %q, %v", text, clean, err)
		}
	}
}

func FuzzCleanName(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := CleanName(text)
		if err != nil {
			return
		}
		Equal(t, Must(CleanName(clean)), clean)
		if !strings.Contains(text, "+") {
			Equal(t, strings.ToLower(Must(parseReference(clean)).Name()), strings.ToLower(Must(parseReference(text)).Name()))
		}
	})
}
