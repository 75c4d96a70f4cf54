package main

import (
	"context"
	"fmt"
	"path/filepath"

	"lull/api"
	"lull/client"
)

// store is a Lull store with default settings and the lab image.
type store struct {
	program, home string
	client        *client.Client
	layer         string // the image's files, for stock runsc to use too
}

func openStore(program, home string) (*store, error) {
	s := &store{program: program, home: home, client: client.New(client.Options{Home: home, Program: program})}
	if _, err := s.client.Bake(context.Background(), "lab"); err != nil {
		return s, err
	}
	layers, err := filepath.Glob(filepath.Join(home, "gvisor", "layers", "*"))
	s.layer = layers[0]
	return s, err
}

func (s *store) cli(args ...string) error {
	return command([]string{"LULL_HOME=" + s.home}, append([]string{s.program}, args...)...)
}

func (s *store) close() error { return s.cli("host", "stop") }

// lullSandbox is a contender that sends verbs and commands one way or another.
type lullSandbox struct {
	store *store
	name  string
	verb  func(api.Verb) error
	run   func(argv []string) error
}

const apiSandbox = "api"

func (s *store) throughAPI() contender {
	const name = apiSandbox
	return &lullSandbox{s, name,
		func(verb api.Verb) error {
			_, err := s.client.Do(context.Background(), name, verb)
			return err
		},
		func(argv []string) error {
			result, err := s.client.Run(context.Background(), name, argv...)
			if err == nil && result.ExitCode != 0 {
				err = fmt.Errorf("%.200q: exit code %d: %s", argv, result.ExitCode, result.Stderr)
			}
			return err
		},
	}
}

const cliSandbox = "cli"

func (s *store) throughCLI() contender {
	const name = cliSandbox
	return &lullSandbox{s, name,
		func(verb api.Verb) error { return s.cli(string(verb), name) },
		func(argv []string) error { return s.cli(append([]string{"exec", name, "--"}, argv...)...) },
	}
}

func (l *lullSandbox) create(large bool) error {
	req := api.CreateRequest{Name: l.name, Start: new(false)}
	if large {
		req.MemoryMiB, req.Command = new(2048), holder
	}
	_, err := l.store.client.Create(context.Background(), req)
	return err
}

func (l *lullSandbox) remove() error {
	_, err := l.store.client.Remove(context.Background(), l.name, true)
	return err
}

func (l *lullSandbox) exec(argv ...string) error { return l.run(argv) }
func (l *lullSandbox) start() error              { return l.verb(api.Start) }
func (l *lullSandbox) pause() error              { return l.verb(api.Pause) }
func (l *lullSandbox) resume() error             { return l.verb(api.Resume) }
func (l *lullSandbox) hibernate() error          { return l.verb(api.Hibernate) }
func (l *lullSandbox) wake() error               { return l.verb(api.Wake) }
func (l *lullSandbox) stop() error               { return l.verb(api.Stop) }
func (*lullSandbox) tidy() error                 { return nil }
