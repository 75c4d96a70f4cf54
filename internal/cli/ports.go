package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/project"
)

func hostSide(p api.Port) string { return net.JoinHostPort(p.Address, fmt.Sprint(p.HostPort)) }

func (a *app) portCommand() *cobra.Command {
	add := a.command("add NAME PORT", "Reach a server in a sandbox from the host", func(ctx context.Context, args []string) error {
		req, err := project.ParsePort(args[1])
		if err != nil {
			return err
		}
		p, err := a.host().AddPort(ctx, args[0], req)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("%s leads to port %d of %s", hostSide(p), p.GuestPort, args[0])
		if p.Preview != "" {
			text += "\npreview: " + p.Preview
		}
		if addr, _ := netip.ParseAddr(p.Address); !a.json && (p.Error != "" || !addr.IsLoopback()) {
			note("%s", cmp.Or(p.Error, "other machines can reach this port, and wake the sandbox"))
		}
		return a.answer(p, "%s", text)
	})
	add.Long = add.Short + `.

PORT is [[ADDR:]PORT:]GUEST. ADDR is 127.0.0.1 unless you give another. With GUEST alone, the
host's port is the same if that is free, and otherwise any that is. A PORT of 0 is any.`
	list := a.command("ls NAME", "List a sandbox's ports", func(ctx context.Context, args []string) error {
		all, err := a.look().Ports(ctx, args[0])
		if err != nil {
			return err
		}
		return answerTable(a, all, "HOST\tGUEST\tPREVIEW\tSTATE", func(p api.Port) []string {
			return []string{hostSide(p), fmt.Sprint(p.GuestPort), cmp.Or(p.Preview, none), cmp.Or(p.Error, "listening")}
		})
	})
	list.Aliases = []string{"list"}
	remove := a.command("rm NAME PORT", "Stop listening on a port, named by the host's number or the guest's", func(ctx context.Context, args []string) error {
		req, err := project.ParsePort(args[1])
		if host, addrErr := netip.ParseAddrPort(args[1]); addrErr == nil {
			req, err = api.PortRequest{GuestPort: int(host.Port())}, nil
		}
		if err != nil {
			return err
		}
		removed, err := a.host().RemovePort(ctx, args[0], cmp.Or(*cmp.Or(req.HostPort, new(0)), req.GuestPort))
		if err != nil {
			return err
		}
		var lines []string
		for _, p := range removed {
			lines = append(lines, hostSide(p)+" is closed")
		}
		return a.answer(removed, "%s", strings.Join(lines, "\n"))
	})
	remove.Aliases = []string{"remove"}
	return group("port", "Reach the servers in a sandbox", add, list, remove)
}
