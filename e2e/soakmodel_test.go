//go:build soak

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
)

// slot is a name, and what its sandbox must hold.
type slot struct {
	name  string
	kills episodes
	// turn is shared by operations that keep the files and the programs, and so may overlap.
	turn sync.RWMutex

	mu sync.Mutex
	contents
	point *contents
}

type contents struct {
	writes []write
	// program is the mark of one that must be alive, unless lost says that a fault may have ended it.
	program string
	lost    func() bool
}

// write is an acknowledged line. It went to the disk, and to the memory of program.
type write struct {
	line, program string
	// lost says that a power cut may have taken it. It is nil for one that was synced.
	lost func() bool
}

// watchPrograms returns a function that reports whether a fault may have ended them since.
func (k *soak) watchPrograms(s *slot) func() bool {
	killed, cut := s.kills.watch(), k.cuts.watch()
	return func() bool { return killed() || cut() }
}

// script wakes or starts the sandbox. A pause can catch it, and so it goes on waking.
func (k *soak) script(ctx context.Context, s *slot, text string, args ...string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	var waking sync.WaitGroup
	defer waking.Wait()
	defer cancel()
	waking.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(500 * time.Millisecond):
				_, _ = k.api.Do(ctx, s.name, api.Start)
			}
		}
	})
	result, err := k.api.Run(ctx, s.name, append([]string{"sh", "-c", text, "sh"}, args...)...)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("exit code %d: %s", result.ExitCode, result.Stderr)
	}
	return result.Stdout, err
}

func (k *soak) write(s *slot, random *rand.Rand) {
	s.turn.RLock()
	defer s.turn.RUnlock()
	w := write{line: fmt.Sprint("w", k.serial.Add(1), "."), lost: k.cuts.watch()}
	text := `read mark pid </dev/shm/program; echo $mark; echo $1 >>/dev/shm/log && printf '\n%s\n' $1 >>/log`
	if random.IntN(3) == 0 {
		text, w.lost = text+" && sync /log /", nil
	}
	if k.call(s, "write", func(ctx context.Context) (err error) {
		w.program, err = k.script(ctx, s, text, w.line)
		return err
	}) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.program = strings.TrimSpace(w.program)
		s.writes = append(s.writes, w)
	}
}

func (k *soak) doze(s *slot, random *rand.Rand) {
	s.turn.RLock()
	defer s.turn.RUnlock()
	verb := dozeVerbs[random.IntN(len(dozeVerbs))]
	k.call(s, string(verb), func(ctx context.Context) error { return k.ask(ctx, s, verb) })
}

func (k *soak) ask(ctx context.Context, s *slot, verb api.Verb) error {
	after, err := k.api.Do(ctx, s.name, verb)
	if rule, _ := lifecycle.Plan(verb, after.State); err == nil && rule.To != after.State {
		k.Errorf("%s of %s was acknowledged as %s", verb, s.name, after.State)
	}
	return err
}

func (k *soak) look(s *slot, _ *rand.Rand) {
	k.call(s, "ls", func(ctx context.Context) error {
		all, err := k.api.List(ctx, false)
		for _, found := range all {
			if lifecycle.InFlight(found.State) && time.Since(found.ChangedAt) > patience {
				k.Errorf("%s is stuck %s", found.Name, found.State)
			}
		}
		return err
	})
}

func (k *soak) check(s *slot, _ *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	k.compare(s)
}

// compare holds a sandbox to its model, and starts a program in it if it has none.
func (k *soak) compare(s *slot) {
	const text = `
		[ -s /dev/shm/program ] || { sleep 100000 >/dev/null 2>&1 & echo $1 $! >/dev/shm/program; }
		read mark pid </dev/shm/program; kill -0 $pid || mark=dead
		echo $mark; cat /dev/shm/log; echo ==; cat /log; true`
	var output string
	var lost func() bool
	k.insist(s, "check", func(ctx context.Context) (err error) {
		lost = k.watchPrograms(s)
		output, err = k.script(ctx, s, text, fmt.Sprint("p", k.serial.Add(1)))
		return err
	})
	if k.Failed() {
		return
	}
	program, output, _ := strings.Cut(output, "\n")
	inMemory, onDisk, _ := strings.Cut(output, "==")
	if program == "dead" || s.program != "" && program != s.program && !s.lost() {
		k.Errorf("%s has lost its program %s, and has %s", s.name, s.program, program)
	} else if program == s.program {
		k.count("programs found alive", 1)
	}
	s.program, s.lost = program, lost
	s.writes = slices.DeleteFunc(s.writes, func(w write) bool {
		copies := strings.Count(onDisk, w.line)
		if copies == 0 && w.lost != nil && w.lost() {
			k.count("unsynced writes taken by a power cut", 1)
			return true
		} else if copies != 1 {
			k.Errorf("%s has %d of the write %s", s.name, copies, w.line)
		} else if w.program == program && !strings.Contains(inMemory, w.line) {
			k.Errorf("the memory of %s is older than the write %s on its disk", s.name, w.line)
		}
		return false
	})
	k.count("acknowledged writes found, over all checks", len(s.writes))
}

func (k *soak) endPrograms(s *slot, random *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	verb := []api.Verb{api.Stop, api.Restart}[random.IntN(2)]
	k.insist(s, string(verb), func(ctx context.Context) error { return k.ask(ctx, s, verb) })
	s.program = ""
}

func (k *soak) reset(s *slot, _ *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	k.compare(s)
	k.insist(s, "reset", func(ctx context.Context) error { return errorOf(k.api.Reset(ctx, s.name, api.ReplaceOptions{})) })
	s.contents = contents{}
}

// unlessMissing passes the removal of what is not there.
func unlessMissing(err error) error {
	if api.IsCode(err, api.CodeNotFound) {
		return nil
	}
	return err
}

// copyOf is what a copy that has just been made must hold.
func (s *slot) copyOf(memory bool) contents {
	c := contents{writes: slices.Clone(s.writes)}
	for i, w := range c.writes {
		// A copy is synced.
		if w.lost != nil && !w.lost() {
			c.writes[i].lost = nil
		}
	}
	if memory && s.program != "" && !s.lost() {
		c.program = s.program
	}
	return c
}

func (k *soak) takePoint(s *slot, random *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	memory := random.IntN(2) == 0
	k.insist(s, "point take", func(ctx context.Context) error {
		if err := unlessMissing(errorOf(k.api.RemovePoint(ctx, s.name, "p"))); err != nil {
			return err
		}
		err := errorOf(k.api.TakePoint(ctx, s.name, api.PointRequest{Name: "p", Memory: memory}))
		if api.IsCode(err, api.CodeWrongState) {
			memory = false
			return errorOf(k.api.TakePoint(ctx, s.name, api.PointRequest{Name: "p"}))
		}
		return err
	})
	s.point = new(s.copyOf(memory))
}

func (k *soak) revert(s *slot, _ *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.point == nil {
		k.compare(s)
		return
	}
	s.contents = contents{writes: slices.Clone(s.point.writes), program: s.point.program}
	k.insist(s, "point revert", func(ctx context.Context) error {
		s.lost = k.watchPrograms(s)
		return errorOf(k.api.Revert(ctx, s.name, "p", api.ReplaceOptions{}))
	})
	k.compare(s)
}

// replace removes a slot's sandbox by force, and makes another.
func (k *soak) replace(s *slot, name string, make func(context.Context) error) {
	s.contents, s.point = contents{}, nil
	k.insist(s, name, func(ctx context.Context) error {
		if err := unlessMissing(errorOf(k.api.Remove(ctx, s.name, true))); err != nil {
			return err
		}
		return make(ctx)
	})
}

func (k *soak) recreate(s *slot, random *rand.Rand) {
	s.turn.Lock()
	defer s.turn.Unlock()
	req, lasting := api.CreateRequest{Name: s.name, Idle: []string{"1s", "never"}[random.IntN(2)]}, random.IntN(3) == 0
	k.replace(s, "rm and create", func(ctx context.Context) error {
		if _, err := k.api.Create(ctx, req); err != nil || !lasting {
			return err
		}
		return errorOf(k.api.Spawn(ctx, s.name, api.ProcessRequest{Argv: words("sleep 100000"), Restart: api.RestartAlways}))
	})
	k.compare(s)
}

func (k *soak) fork(source *slot, random *rand.Rand) {
	from := slices.Index(k.slots, source)
	to := (from + 1 + random.IntN(len(k.slots)-1)) % len(k.slots)
	for _, i := range []int{min(from, to), max(from, to)} {
		k.slots[i].turn.Lock()
		defer k.slots[i].turn.Unlock()
	}
	s, memory := k.slots[to], random.IntN(4) > 0
	var lost func() bool
	k.replace(s, "rm and fork", func(ctx context.Context) error {
		lost = k.watchPrograms(s)
		killed := source.kills.watch()
		err := errorOf(k.api.Fork(ctx, source.name, api.ForkRequest{Name: s.name, DiskOnly: !memory}))
		if err != nil && killed() {
			// The source's fault is the fork's too.
			s.kills.during(func() {})
		}
		return err
	})
	s.contents = source.copyOf(memory)
	s.lost = lost
	k.compare(s)
}
