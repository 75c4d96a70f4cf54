package cli

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"lull/api"
	"lull/internal/project"
	"lull/internal/tree"
)

// buildInput is a Dockerfile and its context. A guest may be able to write to both.
type buildInput struct {
	dockerfile string
	dir        string
	ignored    *patternmatcher.PatternMatcher
}

func openBuildInput(dockerfile, dir string) (*buildInput, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, api.Errorf(api.CodeNotFound, "there is no folder %s", dir).WithHint("give the folder that holds the Dockerfile")
	}
	text, err := readWithin(dir, dockerfile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.CodeNotFound, "there is no file %s", dockerfile).WithHint("write it, or name another Dockerfile")
	} else if err != nil {
		return nil, err
	}
	in := &buildInput{dockerfile: string(text), dir: dir}
	for _, file := range []string{dockerfile + ".dockerignore", filepath.Join(dir, ".dockerignore")} {
		if text, err = readWithin(dir, file); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
		if err == nil {
			in.ignored, err = patternmatcher.New(patterns)
		}
		if err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%s: %v", file, err).WithHint("correct that file")
		}
		break
	}
	return in, nil
}

// readWithin reads a small file, following no link out of dir or, for a file elsewhere, its own folder.
func readWithin(dir, file string) ([]byte, error) {
	from, _ := filepath.Abs(dir)
	to, _ := filepath.Abs(file)
	name, err := filepath.Rel(from, to)
	if err != nil || !filepath.IsLocal(name) {
		dir, name = filepath.Dir(file), filepath.Base(file)
	}
	var text []byte
	root, err := os.OpenRoot(dir + "/")
	if err == nil {
		text, err = readRegular(root, name)
		_ = root.Close()
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, fs.ErrNotExist) {
		err = e.Err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.CodeInvalid, "cannot read %s: %v", file, err).WithHint("use a regular file of up to 1 MiB, and no link that leads out of %s", dir)
	}
	return text, err
}

func readRegular(root *os.Root, name string) ([]byte, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return project.ReadPlain(f, api.MaxDockerfileBytes)
}

// readsContext errs towards yes, since only the host can parse a Dockerfile.
func readsContext(dockerfile string) bool {
	for line := range strings.Lines(strings.ToUpper(dockerfile)) {
		words := strings.Fields(line)
		if len(words) == 0 || !strings.HasPrefix(words[0], "COPY") && !strings.HasPrefix(words[0], "ADD") {
			continue
		}
		if !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "--FROM=") }) {
			return true
		}
	}
	return false
}

// pack writes the context as a tar, or nothing if the build has no use for it.
func (in *buildInput) pack(w io.Writer) error {
	if !readsContext(in.dockerfile) {
		return nil
	}
	source, err := tree.Open(in.dir+"/"+tree.Contents, true)
	if err == nil {
		if in.ignored != nil {
			source.Choose = in.choose
		}
		err = errors.Join(source.Pack(w), source.Close())
	}
	if err == nil || errors.Is(err, io.ErrClosedPipe) {
		// A host that stops reading says why itself.
		return nil
	}
	return api.Errorf(api.CodeRefused, "cannot read the context in %s: %v", in.dir, err).WithHint("if the build does not need that, list it in .dockerignore")
}

func (in *buildInput) choose(name string) tree.Choice {
	if ignored, _ := in.ignored.MatchesOrParentMatches(name); !ignored {
		return tree.Take
	}
	for _, pattern := range in.ignored.Patterns() {
		if pattern.Exclusion() && mayMatchUnder(pattern.String(), name) {
			return tree.Search
		}
	}
	return tree.Skip
}

// mayMatchUnder reports whether a pattern could match something in the folder dir.
func mayMatchUnder(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		if strings.Contains(parts[i], "**") {
			return true
		} else if ok, _ := filepath.Match(parts[i], name); !ok || i == len(parts)-1 {
			return false
		}
	}
	return true
}
