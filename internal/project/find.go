// Package project reads a lull.yaml, and works out what applying it would change and which of
// that widens a sandbox's access. It changes nothing itself.
//
// A guest can write the file and all in its folder, so none of that is trusted.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"lull/api"
	"lull/internal/units"
)

// FileName is the name of a project's file.
const FileName = "lull.yaml"

var fileNames = []string{FileName, "lull.yml"}

const (
	maxFileBytes = 64 << 10
	// maxNamesRead bounds the search of a folder for a name in other letter case.
	maxNamesRead = 4096
)

// Find returns the path of the project file in dir or the nearest folder above it, or nothing. dir
// has no link in it. The search stops below home, and below a folder such as /tmp that all may add to.
func Find(dir, home string) (string, error) {
	for first := true; ; first, dir = false, filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return "", err
		} else if !first && (dir == home || info.Mode()&fs.ModeSticky != 0) {
			return "", nil
		}
		if path, err := FileIn(dir); path != "" || err != nil || dir == "/" {
			return path, err
		}
	}
}

// FileIn returns the path of the project file in dir itself, or nothing.
func FileIn(dir string) (string, error) {
	var found []string
	for _, name := range fileNames {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			found = append(found, filepath.Join(dir, name))
		}
	}
	if len(found) > 1 {
		return "", api.Errorf(api.CodeInvalid, "%s has both %s and %s", dir, fileNames[0], fileNames[1]).WithHint("remove one of them")
	} else if len(found) == 1 {
		return found[0], nil
	}
	for _, name := range someNames(dir) {
		if slices.Contains(fileNames, strings.ToLower(name)) {
			return "", api.Errorf(api.CodeInvalid, "%s has %s, and a project's file is named in lower case", dir, name).WithHint("rename it to %s", FileName)
		}
	}
	return "", nil
}

func someNames(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	names, _ := f.Readdirnames(maxNamesRead)
	return names
}

// Load reads and parses the file at path, which is found from the folder workdir. It and its folder
// must belong to the user, to root, or to the owner of workdir.
func Load(path, workdir string) (*File, error) {
	unreadable := func(why error) error {
		return api.Errorf(api.CodeInvalid, "cannot read %s: %v", path, why).WithHint("put a plain file of your own there, or use: lull up NAME")
	}
	// Opening a pipe would otherwise wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, unreadable(errors.New("it is a link"))
	} else if err != nil {
		return nil, unreadable(errors.Unwrap(err))
	}
	defer func() { _ = f.Close() }()
	if err := checkOwners(f, workdir); err != nil {
		return nil, unreadable(err)
	}
	data, err := ReadPlain(f, maxFileBytes)
	if err != nil {
		return nil, unreadable(err)
	}
	return Parse(path, data)
}

func checkOwners(f *os.File, workdir string) error {
	var file, folder, work syscall.Stat_t
	if err := cmp.Or(syscall.Fstat(int(f.Fd()), &file), syscall.Stat(filepath.Dir(f.Name()), &folder), syscall.Stat(workdir, &work)); err != nil {
		return err
	}
	for _, owner := range []uint32{file.Uid, folder.Uid} {
		if owner != 0 && int(owner) != os.Geteuid() && owner != work.Uid {
			return fmt.Errorf("it or its folder belongs to another user (%d)", owner)
		}
	}
	return nil
}

// ReadPlain reads a regular file of up to most bytes.
func ReadPlain(f *os.File, most int) ([]byte, error) {
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, errors.New("it is not a regular file"))
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(most)+1))
	if len(data) > most {
		return nil, fmt.Errorf("it is over %s", units.FormatBytes(int64(most)))
	}
	return data, err
}
