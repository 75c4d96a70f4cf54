package dockerfile

import (
	"slices"
	"strconv"
	"strings"
)

// Images lists each image that a build with no arguments could use, and fetches none. A --from
// that has a variable in it is given as written, with its $.
func (f *File) Images() ([]string, error) {
	p := &planner{expander: expander{escape: f.escape}, file: f, globals: platformArgs}
	for _, in := range f.globals {
		if p.globals = p.declare(in, p.globals, nil); p.err != nil {
			return nil, in.refuse("%v", p.err)
		}
	}
	images := []string{}
	for index, s := range f.stages {
		add := func(name string) {
			if stage := f.stageNamed(name); name != "" && name != scratch && (stage < 0 || stage >= index) {
				images = append(images, name)
			}
		}
		add(p.word(s.from.words[0], p.globals))
		for _, in := range s.body {
			if from := in.flag("--from"); strings.Contains(from, "$") {
				images = append(images, from)
			} else if _, err := strconv.ParseUint(from, 10, 31); err != nil {
				add(p.word(from))
			}
		}
		if p.err != nil {
			return nil, s.from.refuse("%v", p.err)
		}
	}
	slices.Sort(images)
	return slices.Compact(images), nil
}
