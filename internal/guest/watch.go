package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/fsnotify/fsnotify"

	"lull/internal/link"
)

// maxWatched bounds the folders of one recursive watch.
const maxWatched = 20000

var changeTypes = []struct {
	op   fsnotify.Op
	name string
}{{fsnotify.Create, "create"}, {fsnotify.Write, "write"}, {fsnotify.Remove, "remove"}, {fsnotify.Rename, "rename"}, {fsnotify.Chmod, "chmod"}}

// watch sends changes until the host leaves.
func (c *fileCall) watch() error {
	root := path.Clean(c.path)
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer func() { _ = watcher.Close() }()
	w := &treeWatch{Watcher: watcher, recursive: c.Recursive && info.IsDir()}
	if info.IsDir() {
		err = w.add(root, func(string) {})
	} else {
		// A file is watched by name, so that the watch outlasts an editor's save.
		err = watcher.Add(path.Dir(root))
	}
	if err != nil {
		return err
	}
	lines := json.NewEncoder(c.begin())
	send := func(kind, file string) { _ = lines.Encode(link.Change{Type: kind, Path: file}) }
	for {
		select {
		case <-c.stream.Done():
			return nil
		case err := <-watcher.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
			send("overflow", root)
		case event := <-watcher.Events:
			for _, t := range changeTypes {
				if event.Has(t.op) && (info.IsDir() || event.Name == root) {
					send(t.name, event.Name)
				}
			}
			if info, err := os.Lstat(event.Name); w.recursive && event.Has(fsnotify.Create) && err == nil && info.IsDir() {
				// What was made in it before its watch began would otherwise go untold.
				if err := w.add(event.Name, func(found string) { send("create", found) }); err != nil {
					return err
				}
			}
		}
	}
}

type treeWatch struct {
	*fsnotify.Watcher
	recursive bool
	added     int
}

// add watches dir and, if recursive, the folders under it, telling found of all in them.
func (w *treeWatch) add(dir string, found func(string)) error {
	if !w.recursive {
		return w.Add(dir)
	}
	return filepath.WalkDir(dir+"/", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && file != dir+"/" {
			found(file)
		}
		if err == nil && entry.IsDir() {
			if w.added++; w.added > maxWatched {
				if w.added = len(w.WatchList()); w.added >= maxWatched {
					return fmt.Errorf("a watch covers at most %d folders", maxWatched)
				}
			}
			err = w.Add(file)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
