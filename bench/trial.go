package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// quiet lets what the last step left running finish, so that no contender pays
// for another's.
const quiet = 50 * time.Millisecond

// trial holds the samples by row and then by entrant. The first entrant is the one that
// the others are compared with.
type trial struct {
	unit  string
	names []string
	// rates says that a larger sample is a better one.
	rates bool
	// unrivalled leaves out the ratios, where the entrants are all Lull.
	unrivalled bool
	contenders []contender
	rows       []string
	samples    map[string][][]float64
}

func besideAPIAndCLI(peer string) *trial {
	return &trial{unit: "ms, median (p95)", names: []string{peer, "Lull API", "Lull CLI"}}
}

// turn is one contender's go in one round.
type turn struct {
	contender
	trial        *trial
	index, round int
	warmUp       bool
	err          error
}

// run gives each contender a sandbox, and races them.
func (t *trial) run(large bool, rounds int, play func(*turn)) (err error) {
	for _, c := range t.contenders {
		if err := c.create(large); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.remove()) }()
	}
	return t.race(rounds, func(next *turn) {
		next.contender = t.contenders[next.index]
		play(next)
	})
}

// race plays a round that is not counted and then rounds that are, with a
// different entrant first in each.
func (t *trial) race(rounds int, play func(*turn)) error {
	for round := range rounds + 1 {
		for i := range t.names {
			next := &turn{trial: t, index: (round + i) % len(t.names), round: round, warmUp: round == 0}
			if play(next); next.err != nil {
				return next.err
			}
		}
	}
	return nil
}

func (t *turn) do(steps ...func() error) {
	for _, step := range steps {
		if t.err == nil {
			t.err = step()
		}
	}
}

func (t *turn) time(row string, steps ...func() error) {
	time.Sleep(quiet)
	began := time.Now()
	t.do(steps...)
	t.record(row, time.Since(began).Seconds()*1000)
}

func (t *turn) record(row string, sample float64) {
	if t.warmUp {
		return
	}
	all := t.trial
	if all.samples == nil {
		all.samples = map[string][][]float64{}
	}
	if all.samples[row] == nil {
		all.rows, all.samples[row] = append(all.rows, row), make([][]float64, len(all.names))
	}
	all.samples[row][t.index] = append(all.samples[row][t.index], sample)
}

func (t *trial) percentile(row string, index int, p float64) float64 {
	sorted := slices.Sorted(slices.Values(t.samples[row][index]))
	return sorted[int(math.Ceil(p*float64(len(sorted))))-1]
}

func (t *trial) median(row string, index int) float64 { return t.percentile(row, index, 0.5) }

func (t *trial) report(w io.Writer) {
	table, worst := "| "+t.unit+" | "+strings.Join(t.names, " | ")+" |", 0.95
	if t.rates {
		worst = 0.05
	}
	rivals := t.names[1:]
	if t.unrivalled {
		rivals = nil
	}
	for _, name := range rivals {
		table += fmt.Sprintf(" %s ÷ %s |", strings.Fields(t.names[0])[0], strings.TrimPrefix(name, "Lull "))
	}
	table += "\n|---|" + strings.Repeat("--:|", len(t.names)+len(rivals)) + "\n"
	for _, row := range t.rows {
		table += "| " + row + " |"
		digits := max(0, min(2, 2-int(math.Log10(t.median(row, 1)))))
		for i := range t.names {
			table += fmt.Sprintf(" %.*f (%.*f) |", digits, t.median(row, i), digits, t.percentile(row, i, worst))
		}
		for i := range rivals {
			table += fmt.Sprintf(" %.2f |", t.median(row, 0)/t.median(row, i+1))
		}
		table += "\n"
	}
	_, _ = io.WriteString(w, table+"\n")
}
