package dockerfile

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"path"
	"strings"

	"lull/api"
	"lull/internal/link"
)

// source is where a COPY reads. Its paths are clean and absolute, and links in them are followed.
type source interface {
	// list returns the names in a folder, sorted. Anything else has none.
	list(dir string) ([]string, error)
	// open returns a file, or a folder and then all that it holds, each name under the folder's.
	open(name string) (entries, error)
}

// entries is read as a tar.Reader is.
type entries interface {
	io.Reader
	Next() (*tar.Header, error)
}

const wildcards = `*?[`

// match returns the paths that patterns stand for. One with no wildcard stands for itself.
func match(ctx context.Context, from source, patterns []string) (paths []string, err error) {
	for _, pattern := range patterns {
		if !strings.ContainsAny(pattern, wildcards) {
			paths = append(paths, pattern)
			continue
		}
		found := []string{"/"}
		for part := range strings.SplitSeq(pattern[1:], "/") {
			if found, err = matchIn(from, found, part); err != nil || ctx.Err() != nil {
				return nil, cmp.Or(err, context.Cause(ctx))
			}
		}
		if paths = append(paths, found...); len(paths) > api.MaxContextFiles {
			return nil, errManyMatches
		}
	}
	return paths, nil
}

var errManyMatches = api.Errorf(api.CodeInvalid, "its wildcards cover over %d files", api.MaxContextFiles).WithHint("copy their folder")

func matchIn(from source, dirs []string, pattern string) (found []string, err error) {
	for _, dir := range dirs {
		names, err := from.list(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if ok, _ := path.Match(pattern, name); ok {
				found = append(found, path.Join(dir, name))
			}
		}
		if len(found) > api.MaxContextFiles {
			return nil, errManyMatches
		}
	}
	return found, nil
}

// stageFiles reads a stage or an image, through a sandbox on it.
type stageFiles struct {
	ctx     context.Context
	sandbox Sandbox
}

// maxListing bounds what a guest may send for one folder.
const maxListing = 64 << 20

func (s stageFiles) list(dir string) (names []string, err error) {
	listing, err := s.sandbox.Read(s.ctx, link.Files{Op: link.FileList, Path: []byte(dir)})
	if api.IsCode(err, api.CodeNotFound) || api.IsCode(err, api.CodeRefused) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(io.LimitReader(listing, maxListing))
	for lines.Scan() {
		var entry link.Entry
		if err := json.Unmarshal(lines.Bytes(), &entry); err != nil {
			return nil, err
		}
		names = append(names, entry.Name)
	}
	return names, lines.Err()
}

func (s stageFiles) open(name string) (entries, error) {
	packed, err := s.sandbox.Read(s.ctx, link.Files{Op: link.FilePack, Path: []byte(name), Follow: true, ForImage: true})
	if err != nil {
		return nil, err
	}
	return tar.NewReader(bufio.NewReaderSize(packed, link.MaxMessage)), nil
}
