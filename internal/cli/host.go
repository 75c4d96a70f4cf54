package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/launch"
)

func (a *app) hostCommand() *cobra.Command {
	return group("host", "See, start or stop the background process",
		a.command("status", "Say whether a host is running, and what it holds", func(ctx context.Context, _ []string) error { return a.status(ctx, a.look()) }),
		a.command("start", "Start the host; any command that needs it does", func(ctx context.Context, _ []string) error { return a.status(ctx, a.host()) }),
		a.command("stop", "Hibernate everything, and stop the host", func(ctx context.Context, _ []string) error { return a.stopHost(ctx) }),
	)
}

func (a *app) status(ctx context.Context, c *client.Client) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	text := "no host is running for " + status.Store
	if status.Running {
		text = fmt.Sprintf("the host of %s is running: pid %d, since %s", status.Store, status.PID, formatTime(status.StartedAt))
	}
	text += describeHoldings(status.Sandboxes, status.MemoryBytes)
	if status.Running && a.launcher.HostIsOlder(ctx) {
		text += "\nit is of an older build; `lull host start`, or any command that is more than a look, replaces it once it has no work in hand"
	}
	return a.answer(status, "%s", text)
}

// describeHoldings returns a line with its newline first, or nothing if there are no sandboxes.
func describeHoldings(sandboxes map[api.State]int, memoryBytes int64) (text string) {
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(sandboxes)) {
		if sandboxes[state] > 0 {
			counts = append(counts, fmt.Sprint(sandboxes[state], " ", state))
		}
	}
	if len(counts) > 0 {
		text = "\nsandboxes: " + strings.Join(counts, ", ")
	}
	if memoryBytes > 0 {
		text += ", holding " + formatSize(memoryBytes)
	}
	return text
}

// blameOlderHost explains a call, or a field of one, that the host does not know because of its age.
func (a *app) blameOlderHost(ctx context.Context, failure *api.Error) {
	if a.running && strings.Contains(failure.Hint, "/v1/openapi.json") && a.launcher.HostIsOlder(ctx) {
		failure.Code, failure.Message = api.CodeUnsupported, "the running host is of an older build, which cannot do this: "+failure.Message
		failure.Hint = "lull host start, which replaces it once no command, copy or build is in flight"
	}
}

// runsOnUnderNewHost reports whether a host that has gone was replaced, and left the sandbox
// running. It starts no host.
func (a *app) runsOnUnderNewHost(ctx context.Context, name string) bool {
	c := client.New(client.Options{Dial: a.launcher.Successor})
	defer c.Close()
	s, err := c.Get(ctx, name)
	return err == nil && s.State == api.Running
}

func (a *app) stopHost(ctx context.Context) error {
	status, err := a.look().Status(ctx)
	if err == nil && !status.Running && status.MemoryBytes > 0 {
		// A killed host left sandboxes running, and it takes a host to save them.
		status, err = a.host().Status(ctx)
	}
	if err != nil {
		return err
	}
	result := api.HostStopped{Hibernated: []string{}, Failed: map[string]string{}}
	if !status.Running {
		return a.answer(result, "no host is running")
	}
	c, shown := a.connect(a.launcher.Existing), make(chan struct{})
	events := follow(ctx, c)
	go func() {
		defer close(shown)
		for event := range events {
			if event.Reason == api.ReasonHostStop && event.To == api.Hibernated && !a.json {
				fmt.Println(event.Name, "is hibernated")
			}
		}
	}()
	// It may have gone idle just now.
	if stopped, err := c.StopHost(ctx); err == nil {
		result = stopped
	} else if !errors.Is(err, launch.ErrNoHost) {
		return err
	}
	<-shown
	launch.AwaitExit(status.PID)
	if err := a.answer(result, "the host has stopped; %s hibernated", plural(len(result.Hibernated), "sandbox", "sandboxes")); err != nil || len(result.Failed) == 0 {
		return err
	}
	return api.Errorf(api.CodeInternal, "%s could not be saved, and will run on:\n%s", plural(len(result.Failed), "sandbox", "sandboxes"),
		strings.Join(slices.Sorted(maps.Values(result.Failed)), "\n")).WithHint("put that right, then: lull host stop")
}

func (a *app) configCommand() *cobra.Command {
	get := a.command("get KEY", "Print a setting", func(ctx context.Context, args []string) error {
		setting, err := a.look().Setting(ctx, args[0])
		if err != nil {
			return err
		}
		return a.answer(setting, "%s", setting.Value)
	})
	set := a.command("set KEY VALUE", "Change a setting", func(ctx context.Context, args []string) error {
		setting, err := a.host().Configure(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		return a.answer(setting, "%s is %s", setting.Key, setting.Value)
	})
	list := a.command("ls", "List the settings", func(ctx context.Context, _ []string) error {
		all, err := a.look().Settings(ctx)
		if err != nil {
			return err
		}
		return answerTable(a, all, "KEY\tVALUE\tABOUT", func(s api.Setting) []string { return []string{s.Key, s.Value, s.About} })
	})
	list.Aliases = []string{"list"}
	return group("config", "Read and change settings", get, set, list)
}
