// Package dockerfile builds an image from a Dockerfile. docs/dockerfiles.md says what is supported.
//
// Parse reads the text. Planning then works out every step that the target needs, so that
// what is wrong is refused before one runs. Each step that changes files gets a sandbox of
// its own, whose disk becomes a layer.
package dockerfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"lull/api"
)

const maxInstructions = 1000

// File is a Dockerfile that has been parsed.
type File struct {
	escape  rune
	globals []instruction // the ARGs before the first FROM
	stages  []stage
}

type stage struct {
	name string // in lower case, or empty
	from instruction
	body []instruction
}

type instruction struct {
	line     int
	name     string // in upper case
	text     string // as written, on one line
	flags    []string
	words    []string
	json     bool // whether words were written as an array
	heredocs []parser.Heredoc
}

const editHint = "change that line; see lull image build --help"

// refuse blames the instruction's line.
func (in instruction) refuse(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, "Dockerfile line %d: %.500s", in.line, fmt.Sprintf(format, args...)).WithHint(editHint)
}

// blame names the instruction in the error of carrying it out.
func (in instruction) blame(err error) error {
	return fmt.Errorf("Dockerfile line %d (%.60s): %w", in.line, in.text, err) //nolint:staticcheck // It is a name.
}

// flag returns the last value of an option.
func (in instruction) flag(name string) string {
	for _, flag := range slices.Backward(in.flags) {
		if value, ok := strings.CutPrefix(flag, name+"="); ok {
			return value
		}
	}
	return ""
}

// Parse reads a Dockerfile.
func Parse(text string) (*File, error) {
	if len(text) > api.MaxDockerfileBytes {
		return nil, api.ErrLongDockerfile
	}
	if i := strings.IndexByte(text, 0); i >= 0 {
		return nil, instruction{line: 1 + strings.Count(text[:i], "\n")}.refuse("it holds a NUL byte").WithHint("save the file as UTF-8")
	}
	// The parser would leave a heredoc its carriage returns.
	parsed, err := parser.Parse(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err != nil {
		at := instruction{line: 1}
		if e, ok := errors.AsType[*parser.LocationError](err); ok && len(e.Locations) > 0 && len(e.Locations[0]) > 0 {
			at.line = max(1, e.Locations[0][0].Start.Line)
		}
		return nil, at.refuse("%v", err)
	}
	f := &File{escape: parsed.EscapeToken}
	for i, node := range parsed.AST.Children {
		in := newInstruction(node)
		if i == maxInstructions {
			return nil, in.refuse("there are over %d instructions", maxInstructions)
		}
		if err := f.add(in); err != nil {
			return nil, err
		}
	}
	if len(f.stages) == 0 {
		return nil, instruction{line: parsed.AST.EndLine}.refuse("there is no FROM").WithHint("begin with: FROM lab")
	}
	return f, nil
}

func newInstruction(node *parser.Node) instruction {
	in := instruction{
		line: node.StartLine, name: strings.ToUpper(node.Value), text: strings.Join(strings.Fields(node.Original), " "),
		flags: node.Flags, json: node.Attributes["json"], heredocs: node.Heredocs,
	}
	for word := node.Next; word != nil; word = word.Next {
		in.words = append(in.words, word.Value)
	}
	return in
}

var stageName = regexp.MustCompile(`^[a-z][a-z0-9_.-]*$`)

func (f *File) add(in instruction) error {
	switch _, known := command.Commands[strings.ToLower(in.name)]; {
	case !known:
		return in.refuse("there is no instruction %.40q", in.name)
	case in.name == "FROM":
		return f.addStage(in)
	case len(f.stages) > 0:
		last := &f.stages[len(f.stages)-1]
		last.body = append(last.body, in)
	case in.name == "ARG":
		f.globals = append(f.globals, in)
	default:
		return in.refuse("%s comes before the first FROM", in.name).WithHint("begin with: FROM lab")
	}
	return nil
}

func (f *File) addStage(from instruction) error {
	s := stage{from: from}
	if len(from.words) == 3 && strings.EqualFold(from.words[1], "AS") {
		if s.name = strings.ToLower(from.words[2]); !stageName.MatchString(s.name) {
			return from.refuse("%q cannot name a stage: start with a letter, and use only letters, digits and _ . -", s.name)
		} else if f.stageNamed(s.name) >= 0 {
			return from.refuse("there is already a stage named %s", s.name)
		}
	} else if len(from.words) != 1 {
		return from.refuse("FROM takes IMAGE, or IMAGE AS NAME")
	}
	f.stages = append(f.stages, s)
	return nil
}

// stageNamed returns a stage's index, or -1.
func (f *File) stageNamed(name string) int {
	return slices.IndexFunc(f.stages, func(s stage) bool { return s.name != "" && strings.EqualFold(s.name, name) })
}
