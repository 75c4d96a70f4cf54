package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lull/api"
)

// upAnswer is what new and up print as JSON.
type upAnswer struct {
	Name         string    `json:"name"`
	Image        string    `json:"image"`
	Workspace    string    `json:"workspace"`
	State        api.State `json:"state"`
	Session      string    `json:"session"`
	Milliseconds int64     `json:"milliseconds"`
	// Notes is what up has to say of a project's file.
	Notes []string `json:"notes,omitempty"`
}

// enter gets a sandbox and its image's own session running, and attaches to that if it can.
func (a *app) enter(ctx context.Context, s api.Sandbox, detach bool, began time.Time, notes ...string) error {
	c := a.host()
	session, err := watch(ctx, a, s.Name, "waking "+s.Name, func() (api.Process, error) { return c.Up(ctx, s.ID, terminalSize()) })
	if err != nil {
		return err
	}
	answer := upAnswer{s.Name, s.Image, s.Workspace, api.Running, session.Name, time.Since(began).Milliseconds(), notes}
	if err := a.answer(answer, "%s · %s · %s", s.Name, s.Image, cmp.Or(s.Workspace, "isolated")); err != nil || a.json {
		return err
	}
	if !detach && atTerminal() {
		return a.attach(ctx, s.Name, api.AttachRequest{Session: session.Name})
	}
	// It is named as the user ran it, since it may not be on their PATH.
	_, err = fmt.Printf("To get in: %s attach %s\n", os.Args[0], s.Name)
	return err
}

func (a *app) newCommand() *cobra.Command {
	var (
		cmd              *cobra.Command
		req              api.CreateRequest
		isolated, detach bool
	)
	cmd = a.command("new", "Make and start a sandbox with every default, and attach to it", func(ctx context.Context, _ []string) error {
		if err := refuseEmpty(cmd.Flags(), "name", "image", "network", "account"); err != nil {
			return err
		}
		began := time.Now()
		req.ProjectFolder = !isolated
		s, err := a.create(ctx, req)
		if err != nil {
			return err
		}
		return a.enter(ctx, s, detach, began)
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Image, "image", "", "the image to start from (default: the setting defaults.image)")
	flags.StringVar(&req.Name, "name", "", "its name (default: the next free IMAGE-sandbox[-N])")
	flags.StringVar((*string)(&req.Network), "network", "", modeUsage+" (default: the setting defaults.network)")
	flags.BoolVar(&isolated, "isolated", false, "share no folder")
	registerAgent(flags, &req.AgentChoice)
	registerAccess(flags, &req.Access)
	flags.BoolVarP(&detach, "detach", "d", false, "do not attach")
	return cmd
}

func (a *app) upCommand() *cobra.Command {
	var (
		cmd    *cobra.Command
		detach bool
		yes    *bool
	)
	cmd = a.creatingCommand("up [NAME] [-- CMD...]", "Make a sandbox if it is missing, start or wake it, and attach to it", func(ctx context.Context, req api.CreateRequest, create creator) error {
		if req.Name == "" {
			ignored := slices.DeleteFunc(createOptions(cmd, req), func(option string) bool { return option == "--rebuild" || option == "--use-current" })
			return a.upProject(ctx, projectOptions{detach: detach, yes: *yes, choice: req.AgentChoice, ignored: ignored})
		}
		began, c := time.Now(), a.host()
		s, err := c.Get(ctx, req.Name)
		if api.IsCode(err, api.CodeNotFound) || s.State == api.Deleted {
			req.Start = new(true)
			if s, err = create(ctx, req); api.IsCode(err, api.CodeExists) {
				// Another command has just made it.
				s, err = c.Get(ctx, req.Name)
			}
		} else if ignored := createOptions(cmd, req); err == nil && len(ignored) > 0 {
			note("%s exists, so this is ignored: %s", s.Name, strings.Join(ignored, ", "))
		}
		if err != nil {
			return err
		}
		return a.enter(ctx, s, detach, began)
	})
	cmd.Long += "\n\n" + projectHelp
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "do not attach")
	yes = cmd.Flags().BoolP("yes", "y", false, "accept whatever lull.yaml widens, without asking")
	return cmd
}

// createOptions names what the command line said about making a sandbox.
func createOptions(cmd *cobra.Command, req api.CreateRequest) (given []string) {
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "detach" && flag.Name != "start" && flag.Name != "yes" {
			given = append(given, "--"+flag.Name)
		}
	})
	if len(req.Command) > 0 {
		given = append(given, "the main command")
	}
	return given
}
