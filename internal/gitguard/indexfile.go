package gitguard

import (
	"path"
	"slices"
	"strings"
)

func isIndex(name string) bool {
	return name == "index" || name == "index.lock" || strings.HasPrefix(name, "sharedindex.")
}

func (v view) checkIndex(p string, _, text []byte) error {
	return v.judgeIndex(p, indexScan{}.fed(text))
}

func (v view) judgeIndex(p string, scan indexScan) error {
	return scan.harm(func() bool {
		dir := path.Dir(p)
		if v.has(v.now(dir), "commondir") {
			dir = path.Dir(path.Dir(dir))
		}
		text, err := v.read(v.now(path.Join(dir, "config")), maxChecked)
		settings, syntax := parseConfig(text)
		return err != nil || syntax != nil || slices.ContainsFunc(settings, placed.asksForSHA256)
	})
}

func (s setting) asksForSHA256() bool { return s.key == "extensions.objectformat" && s.value != "sha1" }

// bearsSHA256 reports whether the indexes of a git folder, and of its worktrees, would
// still pass if it were to use that hash.
func (v view) bearsSHA256(dir string) bool {
	dirs := []string{v.now(dir)}
	trees, _ := v.list(path.Join(dirs[0], "worktrees"))
	for _, tree := range trees {
		dirs = append(dirs, path.Join(dirs[0], "worktrees", tree))
	}
	for _, dir := range dirs {
		names, _ := v.list(dir)
		for _, name := range names {
			if !isIndex(fold(name)) {
				continue
			}
			if text, err := v.read(path.Join(dir, name), maxIndex); err != nil || (indexScan{}).fed(text).sha256.harm(sha256Size) != nil {
				return false
			}
		}
	}
	return true
}

// addToIndex is addToText for a file that is too large to read again at each write.
func (w *Writer) addToIndex(p string, size int64, data []byte) ([]byte, error) {
	g := w.guard
	if emptied := g.emptied.Load(); w.scan.size != size || w.emptied != emptied {
		current, err := g.read(p, maxIndex)
		if err != nil {
			return nil, err
		}
		w.scan, w.emptied = indexScan{}.fed(current), emptied
	}
	v, last := view{Guard: g}, len(data)-1
	short := w.scan.fed(data[:last])
	whole := short.fed(data[last:])
	err := v.judgeIndex(p, whole)
	switch {
	case err == nil:
		w.scan = whole
		return data, nil
	// The cut may fall in a name such as .github.
	case whole.size%blockSize == 0 && v.judgeIndex(p, short) == nil:
		w.scan = short
		return data[:last], nil
	}
	return nil, err
}
