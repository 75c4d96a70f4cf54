package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
)

// noteUnenforced names the limits of a new sandbox that are only recorded.
func (a *app) noteUnenforced(s api.Sandbox) {
	if !a.json && s.Limits.DiskNote != "" {
		note("--disk is recorded, but is not in force: %s", s.Limits.DiskNote)
	}
}

func (a *app) setCommand() *cobra.Command {
	var (
		cmd     *cobra.Command
		limits  resources
		name    string
		network api.NetworkMode
	)
	cmd = a.command("set NAME", "Change a sandbox's name, limits, idle times or network", func(ctx context.Context, args []string) error {
		req, err := limits.changes()
		if err = cmp.Or(err, refuseEmpty(cmd.Flags(), "idle", "shutdown-after")); err != nil {
			return err
		}
		if cmd.Flags().Changed("name") {
			req.Name = &name
		}
		if cmd.Flags().Changed("network") {
			req.Network = &network
		}
		req.Local, req.SSHAgent = localChange(cmd.Flags()), sshAgentChange(cmd.Flags())
		if req == (api.SetRequest{}) {
			return usageError("nothing to change: give --name, --cpus, --memory, --disk, --idle, --shutdown-after, --network, --local or --ssh-agent")
		}
		result, err := a.host().Set(ctx, args[0], req)
		if err != nil {
			return err
		}
		changed := map[string]string{
			"name": "name " + result.Name, "cpus": fmt.Sprint("cpus ", result.CPUs),
			"memory_mib": "memory " + formatSize(int64(result.MemoryMiB)<<20), "disk_mib": "disk " + formatSize(int64(result.DiskMiB)<<20),
		}
		changed["idle"], changed["shutdown_after"] = "idle "+cmp.Or(result.Idle, "default"), "shutdown after "+cmp.Or(result.ShutdownAfter, "default")
		changed["network"] = "network " + string(result.Network)
		changed["local"] = describeLocal(result.Local)
		if changed["ssh_agent"] = describeSSHAgent(result.SSHAgent); req.SSHAgent != nil {
			a.warnOfNoAgent(result.Sandbox)
		}
		when := map[api.When]string{api.Now: "applies now", api.NextStart: "applies at the next start", api.RecordedOnly: "recorded, but not in force"}
		var lines []string
		for _, field := range slices.Sorted(maps.Keys(result.Applies)) {
			lines = append(lines, changed[field]+": "+when[result.Applies[field]])
		}
		return a.answer(result, "%s", strings.Join(lines, "\n"))
	})
	limits.register(cmd.Flags())
	registerLocalChange(cmd.Flags())
	cmd.Flags().StringVar((*string)(&network), "network", "", modeUsage)
	cmd.Flags().Bool(sshAgentFlag, false, sshAgentUsage+"; --ssh-agent=false ends that")
	cmd.Flags().StringVar(&name, "name", "", "a new name")
	return cmd
}
