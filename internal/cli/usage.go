package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/units"
	"lull/internal/usage"
)

func (a *app) usageCommands() []*cobra.Command {
	return []*cobra.Command{a.usageCommand(), a.metricsCommand()}
}

func (a *app) usageCommand() *cobra.Command {
	var since string
	cmd := a.command("usage [NAME]", "List resource-hours for each day", func(ctx context.Context, args []string) error {
		first, err := parseSince(since)
		if err != nil {
			return err
		}
		rows, err := a.look().Usage(ctx, optional(args, 0), first)
		if err != nil {
			return err
		} else if len(rows) == 0 {
			return a.answer(rows, "No usage since %s.", usage.Day(first))
		}
		if !a.json && len(rows) > 1 {
			total := api.Usage{Day: "total"}
			for _, row := range rows {
				usage.Add(&total, row)
			}
			rows = append(rows, total)
		}
		return answerTable(a, rows, "DAY (UTC)\tNAME\tCPU-HOURS\tMEMORY GiB-HOURS\tDISK GiB-HOURS", func(u api.Usage) []string {
			return []string{u.Day, u.Name, formatHours(u.CPUHours), formatHours(u.MemoryGiBHours), formatHours(u.DiskGiBHours)}
		})
	})
	cmd.Flags().StringVar(&since, "since", "30d", "the first day: a date such as 2027-01-31, or a time ago such as 7d")
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, strings.TrimSpace(text)); err == nil {
		return day, nil
	}
	ago, err := units.ParseDuration(text)
	if err != nil || strings.Contains(strings.ToLower(text), units.Never) {
		return time.Time{}, api.Errorf(api.CodeInvalid, "--since: %.40q is neither a date nor a duration", text).WithHint("try --since 7d, or --since %s", usage.Day(time.Now()))
	}
	return time.Now().Add(-ago), nil
}

func formatHours(hours float64) string {
	switch {
	case hours == 0:
		return none
	case hours < 0.001:
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", hours)
}

func (a *app) metricsCommand() *cobra.Command {
	var prometheus bool
	cmd := a.command("metrics", "Say how long each kind of action takes", func(ctx context.Context, _ []string) error {
		if prometheus && a.json {
			return usageError("--prometheus and --json exclude each other")
		} else if prometheus {
			return a.look().PrometheusMetrics(ctx, os.Stdout)
		}
		metrics, err := a.look().Metrics(ctx)
		if err != nil {
			return err
		} else if a.json || len(metrics.Actions) == 0 {
			return a.answer(metrics, "Nothing has been timed yet.")
		}
		err = answerTable(a, metrics.Actions, "ACTION\tCOUNT\tFAILED\tMEDIAN\tP95\tMAX", func(m api.ActionMetrics) []string {
			row := []string{m.Action, fmt.Sprint(m.Count), fmt.Sprint(m.Failures)}
			if m.Count == m.Failures {
				return append(row, none, none, none)
			}
			return append(row, formatMilliseconds(m.MedianMS), formatMilliseconds(m.P95MS), formatMilliseconds(m.MaxMS))
		})
		if err != nil {
			return err
		}
		_, err = fmt.Print(describeHoldings(metrics.Sandboxes, metrics.MemoryBytes), "\n")
		return err
	})
	cmd.Flags().BoolVar(&prometheus, "prometheus", false, "answer in Prometheus's text format")
	return cmd
}
