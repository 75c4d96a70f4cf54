package project

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"lull/api"
	"lull/internal/spelling"
)

// maxExpandedBytes bounds what a file comes to with its aliases written out.
const maxExpandedBytes = 512 << 10

// reader takes values from YAML nodes. It keeps the first fault, and reads nothing after it.
// A value is taken as it was typed: to it, no is not false and 010 is not 8.
type reader struct {
	*File
	budget int
	err    error
}

// fields says what to do with the value of each key of a mapping.
type fields map[string]func(key string, value *yaml.Node)

func (r *reader) fail(line int, err error) {
	if r.err == nil && err != nil {
		r.err = r.errorAt(line, err)
	}
}

func (r *reader) failf(n *yaml.Node, format string, args ...any) {
	r.fail(n.Line, fmt.Errorf(format, args...))
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func unaliased(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// enter follows an alias, and returns nil unless the node is of that kind and all is well.
func (r *reader) enter(key string, n *yaml.Node, kind yaml.Kind) *yaml.Node {
	target := unaliased(n)
	if r.budget -= 1 + len(target.Value); r.budget < 0 {
		r.failf(n, "with its aliases written out, the file is over %d KiB", maxExpandedBytes>>10)
	} else if target.Style&yaml.TaggedStyle != 0 && target.ShortTag() != "!!str" {
		r.failf(n, "%s has the tag %.40q; put a value that starts with ! in quotes", key, target.Tag)
	} else if target.Kind != kind {
		kinds := map[yaml.Kind]string{yaml.ScalarNode: "one value", yaml.SequenceNode: "a list", yaml.MappingNode: "KEY: VALUE pairs"}
		r.failf(n, "%s takes %s, and this is %s", key, kinds[kind], kinds[target.Kind])
	}
	if r.err != nil {
		return nil
	}
	return target
}

func (r *reader) text(key string, n *yaml.Node) string {
	scalar := r.enter(key, n, yaml.ScalarNode)
	if scalar == nil {
		return ""
	} else if strings.ContainsRune(scalar.Value, 0) {
		r.failf(n, "%s holds a NUL byte", key)
	}
	return scalar.Value
}

// one returns the reader of a key that has one value.
func one[T any](r *reader, into *T, parse func(string) (T, error)) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		value, err := parse(strings.TrimSpace(r.text(key, n)))
		if *into = value; err != nil {
			r.fail(n.Line, fmt.Errorf("%s: %w", key, err))
		}
	}
}

// set returns the reader of a list whose order does not matter. One line with commas will do for a list.
func (r *reader) set(into *[]string, clean func(string) (string, error)) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		add := func(text string, at *yaml.Node) {
			item, err := clean(strings.TrimSpace(text))
			if err != nil {
				r.fail(at.Line, fmt.Errorf("%s: %w", key, err))
			} else if r.lines[key+" "+item] == 0 {
				*into, r.lines[key+" "+item] = append(*into, item), at.Line
			}
		}
		if unaliased(n).Kind == yaml.ScalarNode {
			for text := range strings.SplitSeq(r.text(key, n), ",") {
				add(text, n)
			}
		} else {
			r.items(key, n, func(item *yaml.Node) { add(r.text("an item of "+key, item), item) })
		}
		slices.Sort(*into)
	}
}

func (r *reader) items(key string, n *yaml.Node, each func(*yaml.Node)) {
	if list := r.enter(key, n, yaml.SequenceNode); list != nil {
		for i := 0; i < len(list.Content) && r.err == nil; i++ {
			each(list.Content[i])
		}
	}
}

// pairs gives each key of a mapping, as tidy spells it, and refuses one that is there twice.
func (r *reader) pairs(key string, n *yaml.Node, tidy func(string) string, each func(name string, at, value *yaml.Node)) {
	mapping, seen := r.enter(key, n, yaml.MappingNode), map[string]int{}
	for i := 0; mapping != nil && i+1 < len(mapping.Content) && r.err == nil; i += 2 {
		at := mapping.Content[i]
		name := tidy(r.text("a key", at))
		if first := seen[name]; first != 0 {
			r.failf(at, "%.60q is here a second time; the first is on line %d", name, first)
		} else if name == "<<" {
			r.failf(at, "merging with << is not supported; write the keys out")
		}
		seen[name] = at.Line
		each(name, at, mapping.Content[i+1])
	}
}

// known reads a mapping whose keys are Lull's own. One with no value is as good as left out.
func (r *reader) known(key string, n *yaml.Node, all fields) (lines map[string]int) {
	lines = map[string]int{}
	tidy := func(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }
	r.pairs(key, n, tidy, func(name string, at, value *yaml.Node) {
		if all[name] == nil {
			r.fail(at.Line, unknownKey(name, key, slices.Sorted(maps.Keys(all))))
		} else if !isNull(unaliased(value)) {
			lines[name] = at.Line
			all[name](name, value)
		}
	})
	return lines
}

// shortOr reads a key that takes one value, which stands for the key short, or else a mapping.
func (r *reader) shortOr(short string, all fields) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		if unaliased(n).Kind == yaml.ScalarNode {
			all[short](key, n)
		} else {
			r.known(key, n, all)
		}
	}
}

func unknownKey(name, in string, keys []string) error {
	name = fmt.Sprintf("%.40s", name)
	unknown := fmt.Sprintf("%s has no key %q", in, name)
	near := slices.MinFunc(keys, func(a, b string) int { return spelling.Distance(name, a) - spelling.Distance(name, b) })
	if spelling.Distance(name, near) > 1+len(name)/4 {
		i := slices.IndexFunc(keys, func(key string) bool {
			return len(name) > 2 && strings.HasPrefix(key, name) || strings.HasPrefix(name, key)
		})
		if i < 0 {
			return api.Errorf(api.CodeInvalid, "%s", unknown).WithHint("use one of: %s", strings.Join(keys, ", "))
		}
		near = keys[i]
	}
	return errors.New(unknown + "; did you mean " + near + "?")
}
