package workspace

import (
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"lull/api"
)

const (
	maxLocalBytes = 2048
	maxNameBytes  = 255
)

// CleanLocal checks a list of subfolders to keep on the root disk, and returns it
// sorted, with each path in its shortest form and there once.
func CleanLocal(folders []string) ([]string, error) {
	var clean []string
	for _, folder := range folders {
		if why := objectionToLocal(folder); why != "" {
			return nil, api.Errorf(api.CodeInvalid, "cannot keep %.100q on the root disk: %s", folder, why).
				WithHint("give a path from the top of the shared folder, such as --local node_modules")
		}
		clean = append(clean, path.Clean(folder))
	}
	slices.Sort(clean)
	clean = slices.Compact(clean)
	if len(strings.Join(clean, " ")) > maxLocalBytes {
		return nil, api.Errorf(api.CodeInvalid, "the paths of --local come to more than %d bytes", maxLocalBytes).WithHint("name fewer folders")
	}
	for i, outer := range clean {
		if j := slices.IndexFunc(clean[i+1:], func(inner string) bool { return within(inner, outer) }); j >= 0 {
			return nil, api.Errorf(api.CodeInvalid, "%q is inside %q, which is on the root disk already", clean[i+1+j], outer).WithHint("give --local only one of them")
		}
	}
	return clean, nil
}

func objectionToLocal(folder string) string {
	names := strings.Split(folder, "/")
	switch {
	case folder == "":
		return "the path is empty"
	case path.IsAbs(folder):
		return "the path is absolute"
	case slices.Contains(names, ".."):
		return `the path has ".." in it`
	case path.Clean(folder) == ".":
		return "it is the whole shared folder"
	case !utf8.ValidString(folder) || strings.ContainsFunc(folder, unicode.IsControl):
		return "the path is not plain text"
	case slices.ContainsFunc(names, func(name string) bool { return len(name) > maxNameBytes }):
		return "a name in it is too long"
	}
	return ""
}
