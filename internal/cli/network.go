package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
)

const (
	modeUsage = "what it may reach: none, locked, standard or open"
	ruleHelp  = `A RULE is one of these, with an optional :PORT or :PORT-PORT.

  example.com       that name alone
  '*.example.com'   every name under it
  '*'               every public name and address
  10.1.2.3          an address, or a CIDR such as 10.0.0.0/8
  host:PORT         that port of the host's loopback, known inside as ` + api.HostName
)

func (a *app) netCommand() *cobra.Command {
	show := a.command("show NAME", "Say what a sandbox may reach", func(ctx context.Context, args []string) error {
		network, err := a.look().Network(ctx, args[0])
		if err != nil {
			return err
		}
		return a.answer(network, "%s", describeNetwork(network, true))
	})
	change := func(verb, short string, request func(rules []string) api.NetworkChange) *cobra.Command {
		cmd := a.command(verb+" NAME RULE...", short, func(ctx context.Context, args []string) error {
			network, err := a.host().ChangeNetwork(ctx, args[0], request(splitRules(args[1:])))
			if err != nil {
				return err
			}
			return a.answer(network, "%s", describeNetwork(network, false))
		})
		cmd.Long = short + ".\n\n" + ruleHelp
		return cmd
	}
	cmd := group("net", "See and change what a sandbox may reach", show,
		change("allow", "Open destinations in full, at once", func(rules []string) api.NetworkChange { return api.NetworkChange{Allow: rules} }),
		change("deny", "Close destinations, and end their connections", func(rules []string) api.NetworkChange { return api.NetworkChange{Deny: rules} }),
		change("forget", "Drop rules, so that the mode decides again", func(rules []string) api.NetworkChange { return api.NetworkChange{Forget: rules} }),
		a.netLogCommand(),
	)
	cmd.Long = cmd.Short + ".\n\nTo change the mode: lull set NAME --network none|locked|standard|open"
	return cmd
}

// splitRules also takes rules with commas between them.
func splitRules(args []string) []string {
	if len(args) == 0 {
		return nil
	}
	return strings.Split(strings.Join(args, ","), ",")
}

var modeMeanings = map[api.NetworkMode]string{
	api.NetworkNone:     "nothing but what is allowed",
	api.NetworkLocked:   "its model's hosts",
	api.NetworkStandard: "its model's hosts, and reading from package registries and GitHub",
	api.NetworkOpen:     "every public address",
}

func describeNetwork(n api.Network, whole bool) string {
	lines := []string{fmt.Sprintf("%-10s %s: %s", "mode", n.Mode, modeMeanings[n.Mode])}
	list := func(title string, rules []string) {
		for _, rule := range rules {
			if addresses := n.Private[rule]; title == "allow" && addresses != nil {
				rule += " (at the private address " + strings.Join(addresses, ", ") + ")"
			} else if port, isHost := strings.CutPrefix(rule, "host:"); title == "allow" && isHost {
				rule += " (inside: " + api.HostName + ":" + port + ")"
			}
			lines = append(lines, fmt.Sprintf("%-10s %s", title, rule))
		}
	}
	list("allow", n.Allow)
	if list("deny", n.Deny); whole {
		list("model", n.Models)
		list("read-only", n.ReadOnly)
	}
	return strings.Join(lines, "\n")
}

// noteUnreached says so if a sandbox has a secret that its network keeps it from using.
func (a *app) noteUnreached(ctx context.Context, s api.Sandbox) {
	if a.json || len(s.Secrets) == 0 && s.Account == "" {
		return
	}
	network, _ := a.host().Network(ctx, s.ID)
	for _, secret := range slices.Sorted(maps.Keys(network.Unreached)) {
		note("%s cannot reach the hosts of %s; to allow it: %s", s.Name, secret, network.Unreached[secret])
	}
}

func (a *app) netLogCommand() *cobra.Command {
	var follow, refused bool
	var tail int
	unwanted := func(v api.Verdict) bool { return refused && v.Allowed }
	cmd := a.command("log NAME", "Show each verdict, and the command that would allow what was refused", func(ctx context.Context, args []string) error {
		if !follow {
			verdicts, err := a.look().NetworkLog(ctx, args[0])
			if err != nil {
				return err
			}
			if verdicts = slices.DeleteFunc(verdicts, unwanted); tail >= 0 {
				verdicts = verdicts[max(0, len(verdicts)-tail):]
			}
			return answerTable(a, verdicts, "TIME\tVERDICT\tWHAT\tWHY", verdictRow)
		}
		verdicts, err := a.host().FollowNetworkLog(ctx, args[0])
		for err == nil {
			var v api.Verdict
			if v, err = verdicts.Next(); err != nil || unwanted(v) {
				continue
			} else if a.json {
				err = json.NewEncoder(os.Stdout).Encode(v)
			} else {
				_, err = fmt.Println(plain(strings.Join(verdictRow(v), "  ")))
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing; with --json, an object on each line")
	cmd.Flags().IntVarP(&tail, "tail", "n", -1, "only this many entries from the end")
	cmd.MarkFlagsMutuallyExclusive("follow", "tail")
	cmd.Flags().BoolVar(&refused, "refused", false, "leave out what was allowed")
	return cmd
}

func verdictRow(v api.Verdict) []string {
	verdict, where, why := "refused", cmp.Or(v.Name, v.Address), v.Reason
	if v.Error != "" {
		verdict, why = "failed", v.Error
	} else if v.Allowed {
		verdict = "allowed"
	}
	if v.Port != 0 {
		where = net.JoinHostPort(where, fmt.Sprint(v.Port))
	}
	if v.Name != "" && v.Address != "" {
		where += " (" + v.Address + ")"
	}
	what := strings.Join(strings.Fields(v.Protocol+" "+where+" "+v.Request), " ")
	if v.Count > 1 {
		what += fmt.Sprint(" ×", v.Count)
	}
	if v.Command != "" {
		why += "; to allow: " + v.Command
	}
	return []string{formatTime(v.Time), verdict, what, why}
}
