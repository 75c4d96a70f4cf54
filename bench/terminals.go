package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"lull/api"
	"lull/client"
)

// multiplexer is one way of holding terminal sessions.
type multiplexer struct {
	// start runs a shell script as a new session, in a folder that holds the file "output".
	start  func(session, script string) error
	attach func(session string) (*seat, error)
}

// output returns about size bytes of numbered lines, a tenth of them coloured, and the
// screen that they leave.
func output(size int) (data []byte, screen string) {
	random := rand.New(rand.NewPCG(1, 1))
	var last []string
	for n := 0; len(data) < size; n++ {
		line := fmt.Sprint(n, " ", strings.Repeat("lorem ipsum ", 10)[:random.IntN(105)], ".")
		if last = append(last[max(0, len(last)-rows+2):], line); n%10 == 0 {
			line = "\x1b[1;32m" + line + "\x1b[0m"
		}
		data = append(append(data, line...), '\n')
	}
	return data, strings.Join(last, "\n") + "\n"
}

// timeTerminals sets Lull beside tmux, which runs on the host with no sandbox.
func timeTerminals(st *store, dir string, rounds, largeRounds int) (t *trial, err error) {
	const sandbox = "terminals"
	ctx := context.Background()
	data, lastScreen := output(100e6)
	if err := os.WriteFile(filepath.Join(dir, "output"), data, 0o600); err != nil {
		return nil, err
	}
	if _, err := st.client.Create(ctx, api.CreateRequest{Name: sandbox}); err != nil {
		return nil, err
	}
	tmux := []string{"tmux", "-u", "-f", os.DevNull, "-S", filepath.Join(dir, "tmux")}
	defer func() {
		_, removeErr := st.client.Remove(ctx, sandbox, true)
		err = errors.Join(err, removeErr, command(nil, append(tmux, "kill-server")...))
	}()
	if _, err := st.client.WriteFile(ctx, sandbox, "output", bytes.NewReader(data), client.FileOptions{}); err != nil {
		return nil, err
	}
	inLull := func(prefix string) func(session, script string) error {
		return func(session, script string) error {
			_, err := st.client.Spawn(ctx, sandbox, api.ProcessRequest{Name: prefix + session, Argv: []string{"sh", "-c", script}, Terminal: &api.TerminalSize{Cols: cols, Rows: rows}})
			return err
		}
	}
	all := []multiplexer{{
		func(session, script string) error {
			return command(nil, append(tmux, "set", "-g", "status", "off", ";", "set", "-g", "history-limit", "5000", ";",
				"new", "-d", "-s", session, "-x", fmt.Sprint(cols), "-y", fmt.Sprint(rows), "-c", dir, "sh", "-c", script)...)
		},
		func(session string) (*seat, error) { return seatAt(nil, append(tmux, "attach", "-t", session)...) },
	}, {
		inLull("api-"),
		func(session string) (*seat, error) { return st.seatThroughAPI(sandbox, "api-"+session) },
	}, {
		inLull("cli-"),
		func(session string) (*seat, error) {
			return seatAt([]string{"LULL_HOME=" + st.home}, st.program, "attach", sandbox, "cli-"+session)
		},
	}}

	t = besideAPIAndCLI("tmux")
	for _, race := range []func() error{
		func() error { return t.raceEchoes(all, 5*rounds) },
		func() error { return t.raceAttaches(all, "attach to a full screen", rows-1, lastScreen, rounds) },
		func() error {
			return t.raceAttaches(all, "the same under 5,000 lines of scrollback", 5000+rows, lastScreen, rounds)
		},
		func() error { return t.raceFloods(all, lastScreen, largeRounds) },
	} {
		if err := race(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// seated starts a session in each multiplexer and attaches to it, once it shows ready.
func seated(all []multiplexer, session, script, ready string) (seats []*seat, leave func(), err error) {
	leave = func() {
		for _, s := range seats {
			s.leave()
		}
	}
	for _, m := range all {
		var s *seat
		if err = m.start(session, script); err == nil {
			s, err = m.attach(session)
		}
		if err == nil {
			seats, err = append(seats, s), s.await(ready)
		}
		if err != nil {
			leave()
			return nil, nil, err
		}
	}
	return seats, leave, nil
}

// raceEchoes has a program, and not the terminal, echo each key.
func (t *trial) raceEchoes(all []multiplexer, rounds int) error {
	seats, leave, err := seated(all, "echo", `stty raw -echo; printf 'a\b'; exec cat`, "a\n")
	if err != nil {
		return err
	}
	defer leave()
	return t.race(rounds, func(turn *turn) {
		key, s := string(rune('b'+turn.round%20)), seats[turn.index]
		turn.time("key to echo", func() error { return s.press(key + "\b") }, func() error { return s.await(key + "\n") })
	})
}

func (t *trial) raceAttaches(all []multiplexer, row string, lines int, screen string, rounds int) error {
	session := fmt.Sprint("lines-", lines)
	_, leave, err := seated(all, session, fmt.Sprintf("stty -echo; tail -n %d output; exec cat >/dev/null", lines), screen)
	if err != nil {
		return err
	}
	leave()
	return t.race(rounds, func(turn *turn) {
		var s *seat
		turn.time(row, func() (err error) {
			s, err = all[turn.index].attach(session)
			return err
		}, func() error { return s.await(screen) })
		if s != nil {
			s.leave()
		}
	})
}

func (t *trial) raceFloods(all []multiplexer, screen string, rounds int) error {
	seats, leave, err := seated(all, "flood", `stty -echo; while printf '\033[H\033[Jready'; read -r _; do cat output; read -r _; done`, "ready\n")
	if err != nil {
		return err
	}
	defer leave()
	return t.race(rounds, func(turn *turn) {
		s := seats[turn.index]
		enter := func() error { return s.press("\r") }
		turn.time("100 MB of output, to the right last screen", enter, func() error { return s.await(screen) })
		turn.do(enter, func() error { return s.await("ready\n") })
	})
}
