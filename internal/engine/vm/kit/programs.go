package kit

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Debian's paths.
const (
	libraries = "usr/lib/x86_64-linux-gnu"
	loader    = "usr/lib64/" + loaderName
	mke2fs    = "usr/sbin/mke2fs"
	debugfs   = "usr/sbin/debugfs"
	e2fsck    = "usr/sbin/e2fsck"
	kmod      = "usr/bin/kmod"

	loaderName = "ld-linux-x86-64.so.2"
)

// tree is a folder that is laid out as Debian is.
type tree string

func (t tree) path(name string) string { return filepath.Join(string(t), name) }

// read follows links, but not out of the tree.
func (t tree) read(name string) ([]byte, error) {
	root, err := os.OpenRoot(string(t))
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return root.ReadFile(name)
}

func (t tree) write(name string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(t.path(name)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(t.path(name), data, mode)
}

func (t tree) link(name, target string) error {
	if err := os.MkdirAll(filepath.Dir(t.path(name)), 0o755); err != nil {
		return err
	}
	return os.Symlink(target, t.path(name))
}

// install copies programs, the libraries that they need, and the loader.
func (t tree) install(from tree, programs ...string) error {
	needed := slices.Clone(programs)
	for i := 0; i < len(needed); i++ {
		data, err := from.read(needed[i])
		if err != nil {
			return err
		}
		program, err := elf.NewFile(bytes.NewReader(data))
		if err != nil {
			return fmt.Errorf("%s: %w", needed[i], err)
		}
		imports, err := program.ImportedLibraries()
		if err := errors.Join(err, t.write(needed[i], data, 0o755)); err != nil {
			return err
		}
		for _, library := range imports {
			if name := path.Join(libraries, path.Base(library)); !slices.Contains(needed, name) {
				needed = append(needed, name)
			}
		}
	}
	return t.link(loader, path.Join("../..", libraries, loaderName))
}

// command runs one of a tree's programs with the tree's own libraries. Its paths are relative to
// the tree, since the loader would split a path at a colon.
func command(program, as string, args ...string) (argv, env []string) {
	return append([]string{loader, "--inhibit-cache", "--library-path", libraries, "--argv0", as, program}, args...),
		[]string{"MKE2FS_CONFIG=" + formatDefaults}
}

func (t tree) command(ctx context.Context, program, as string, args ...string) *exec.Cmd {
	argv, env := command(program, as, args...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = string(t), env
	return cmd
}

// run returns what cmd prints.
func run(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[slices.Index(cmd.Args, "--argv0")+1], err, strings.Join(strings.Fields(string(output)), " "))
	}
	return string(output), nil
}
