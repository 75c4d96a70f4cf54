package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const stockID = "bench"

// stock is runsc at its fastest: its overlay is mounted beforehand, it has no
// cgroups and no network, and a large image bypasses the page cache.
type stock struct {
	program, dir string
	large        bool
	saves        int
	// namespace is the network that the next sandbox has, if any.
	namespace string
}

func newStock(program, dir, layer string) (*stock, error) {
	s := &stock{program: program, dir: dir}
	for _, name := range []string{"upper", "work", "rootfs", "state"} {
		if err := os.MkdirAll(s.path(name), 0o755); err != nil {
			return nil, err
		}
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", layer, s.path("upper"), s.path("work"))
	return s, unix.Mount("overlay", s.path("rootfs"), "overlay", 0, options)
}

func (s *stock) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stock) close() error {
	// runsc leaves this mounted, if it has run.
	_ = unix.Unmount(s.path("state/null-netns"), unix.MNT_DETACH)
	return unix.Unmount(s.path("rootfs"), unix.MNT_DETACH)
}

func (s *stock) flags() []string {
	network := "--network=none"
	if s.namespace != "" {
		network = "--network=sandbox"
	}
	return []string{"--root=" + s.path("state"), network, "--overlay2=none", "--ignore-cgroups", "--host-settings=ignore"}
}

// runsc sends output nowhere, since a sandbox would hold a pipe open.
func (s *stock) runsc(args ...string) error {
	if err := exec.Command(s.program, append(s.flags(), args...)...).Run(); err != nil {
		return fmt.Errorf("runsc %.200q: %w", args, err)
	}
	return nil
}

func (s *stock) create(large bool) error {
	if s.large, s.namespace = large, ""; large {
		return s.configure(holder...)
	}
	return s.configure("sleep", "infinity")
}

func (s *stock) configure(argv ...string) error {
	linux := new(specs.Linux)
	if s.namespace != "" {
		linux.Namespaces = []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: s.namespace}}
	}
	config, err := json.Marshal(specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: s.path("rootfs")},
		Process: &specs.Process{Args: argv, Cwd: "/", Env: []string{"HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
		Linux:   linux,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(s.path("config.json"), config, 0o600)
}

func (s *stock) image() string { return s.path(fmt.Sprint("image-", s.saves)) }

func (s *stock) hibernate() error {
	s.saves++
	if err := s.runsc("checkpoint", "--image-path="+s.image(), fmt.Sprint("--direct=", s.large), stockID); err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(s.image(), "*"))
	for _, path := range append(files, s.image()) {
		f, openErr := os.Open(path)
		err = errors.Join(err, openErr, f.Sync(), f.Close())
	}
	return errors.Join(err, s.stop())
}

func (s *stock) wake() error {
	direct := "--direct-io=off"
	if s.large {
		direct = "--direct-io=on"
	}
	return s.runsc("restore", "--detach", "--background", direct, "--bundle="+s.dir, "--image-path="+s.image(), stockID)
}

// tidy removes the image that the sandbox woke from.
func (s *stock) tidy() error {
	return os.RemoveAll(s.image())
}

func (s *stock) exec(argv ...string) error {
	return s.runsc(append([]string{"exec", stockID}, argv...)...)
}
func (s *stock) start() error  { return s.runsc("run", "--detach", "--bundle="+s.dir, stockID) }
func (s *stock) pause() error  { return s.runsc("pause", stockID) }
func (s *stock) resume() error { return s.runsc("resume", stockID) }
func (s *stock) stop() error   { return s.runsc("delete", "--force", stockID) }
func (s *stock) remove() error { return s.stop() }
