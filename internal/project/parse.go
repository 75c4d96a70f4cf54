package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lull/api"
)

const maxDepth = 16

// File is a lull.yaml, read once.
type File struct {
	api.ProjectSpec
	Path string
	// lines holds the line of each key of the top level, and of each "KEY VALUE" of a list.
	lines map[string]int
}

// Folder is the project's.
func (f *File) Folder() string { return filepath.Dir(f.Path) }

// Blame makes err a fault of the line that has key, such as "account" or "secrets TOKEN".
func (f *File) Blame(key string, err error) error { return f.errorAt(f.lines[key], err) }

func (f *File) errorAt(line int, err error) error {
	if f.Path == "" {
		return api.Errorf(api.CodeInvalid, "%v", err).WithHint("%s", api.AsError(err).Hint)
	}
	where, hint := f.Path, "edit "+f.Path
	if line > 0 {
		where, hint = fmt.Sprint(where, ":", line), fmt.Sprint("edit line ", line, " of ", f.Path)
	}
	return api.Errorf(api.CodeInvalid, "%s: %v", where, err).WithHint("%s", cmp.Or(api.AsError(err).Hint, hint))
}

// Parse reads the text of the file at path. An error is an api.Error, which names the line unless path is empty.
func Parse(path string, data []byte) (*File, error) {
	f := &File{Path: path, lines: map[string]int{}}
	root, err := f.compose(data)
	if err != nil || root == nil {
		return f, err
	}
	r := &reader{File: f, budget: maxExpandedBytes}
	r.project(root)
	return f, r.err
}

// compose returns the file's one document, or nil if it has none.
func (f *File) compose(data []byte) (*yaml.Node, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, f.errorAt(0, err)
	}
	// The YAML reader refuses these too, but with no line.
	if i := bytes.IndexFunc(text, isNotText); i >= 0 {
		return nil, f.errorAt(1+bytes.Count(text[:i], []byte("\n")), api.Errorf(api.CodeInvalid, "the byte %#02x is not UTF-8 text", text[i]).
			WithHint("save %s as UTF-8, with no control characters", f.Path))
	}
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	var root *yaml.Node
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		} else if root != nil {
			return nil, f.errorAt(document.Line, errors.New("a second document starts here, and a project has one"))
		}
		root = document.Content[0]
	}
	if errors.Is(err, io.EOF) {
		return root, nil
	} else if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		return nil, f.explainSyntax(syntax, text)
	}
	return nil, f.errorAt(0, err)
}

func isNotText(r rune) bool {
	return r == utf8.RuneError || r < ' ' && r != '\t' && r != '\n' && r != '\r' || r >= 0x7f && r < 0xa0
}

func (f *File) explainSyntax(syntax *yaml.LoadError, text []byte) error {
	lines := strings.Split(strings.TrimRight(string(text), "\r\n"), "\n")
	line, failure := min(max(syntax.Mark.Line, 1), len(lines)), api.Errorf(api.CodeInvalid, "%.200s", syntax.Message)
	if from := syntax.ContextMark.Line; from > 0 && from < line {
		failure.Message += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, from)
	}
	switch at := lines[line-1]; {
	case strings.HasPrefix(strings.TrimLeft(at, " "), "\t"):
		failure = api.Errorf(api.CodeInvalid, "the line is indented with a tab").WithHint("indent %s with spaces", f.Path)
	case strings.Contains(syntax.ContextMsg, "alias") || strings.Contains(syntax.Message, "unknown anchor"):
		failure = failure.WithHint(`put a value that starts with * in quotes: "*.example.com"`)
	}
	return f.errorAt(line, failure)
}
