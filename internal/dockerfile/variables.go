package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// A few lines that double a variable would otherwise take all of the host's memory.
const (
	maxExpanded  = 16 << 20
	maxVariables = 1000
)

var errTooLarge = errors.New("its variables grow too large")

// variables is a list of NAME=VALUE. Its methods never change it in place.
type variables []string

func (v variables) index(name string) int {
	name += "="
	return slices.IndexFunc(v, func(entry string) bool { return strings.HasPrefix(entry, name) })
}

func (v variables) get(name string) (string, bool) {
	if i := v.index(name); i >= 0 {
		return v[i][len(name)+1:], true
	}
	return "", false
}

func (v variables) with(name, value string) (variables, error) {
	switch i := v.index(name); {
	case name == "" || strings.Contains(name, "="):
		return v, fmt.Errorf("%.60q is not the name of a variable", name)
	case i >= 0:
		return slices.Concat(v[:i], variables{name + "=" + value}, v[i+1:]), nil
	case len(v) >= maxVariables:
		return v, fmt.Errorf("there are over %d variables", maxVariables)
	}
	return append(slices.Clip(v), name+"="+value), nil
}

// expander expands the words of one Dockerfile. Its first error stands, and is asked for
// after each instruction.
type expander struct {
	escape rune
	spent  int
	err    error
}

func (e *expander) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// word removes quotes and puts in variables, each from the first list that has it.
func (e *expander) word(word string, lists ...variables) string {
	return e.expand(shell.NewLex(e.escape), word, lists)
}

// text is word for a heredoc, where quotes mean nothing.
func (e *expander) text(text string, lists ...variables) string {
	lex := shell.NewLex('\\')
	lex.SkipProcessQuotes = true
	return e.expand(lex, text, lists)
}

func (e *expander) expand(lex *shell.Lex, word string, lists []variables) string {
	if e.err != nil {
		return ""
	}
	values := &lookup{lists: lists, word: word, bound: len(word)}
	result, _, err := lex.ProcessWord(word, values)
	if e.spent += len(result); values.bound > maxExpanded || e.spent > maxExpanded {
		err = errTooLarge
	}
	e.fail(err)
	return result
}

// lookup gives the lexer the variables of one word, until the result could be too large.
type lookup struct {
	lists []variables
	word  string
	bound int // the most that the word can have come to
}

func (l *lookup) Get(name string) (string, bool) {
	for _, list := range l.lists {
		value, ok := list.get(name)
		if !ok || l.bound > maxExpanded {
			continue
		}
		if l.bound += len(value); strings.Contains(l.word, "${"+name+"//") {
			// Each of its characters may be replaced.
			l.bound *= len(value) + 1
		}
		if l.bound <= maxExpanded {
			return value, true
		}
	}
	return "", false
}

// Keys is not used by the lexer.
func (l *lookup) Keys() []string { return nil }
