package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
)

// setUp is how far first-run set-up has come, as onboard prints it in JSON.
type setUp struct {
	api.Onboarding
	Done    bool        `json:"done"`
	Agent   string      `json:"agent,omitempty"`
	Account string      `json:"account,omitempty"`
	Checks  []api.Check `json:"checks"`
	Steps   []setUpStep `json:"steps"`
}

type setUpStep struct {
	Name   string `json:"name"`
	Done   bool   `json:"done"`
	Detail string `json:"detail"`
	Next   string `json:"next,omitempty"`
}

type onboardOptions struct {
	image, account    string
	noPrepare, status bool
	yes               *bool
}

func (a *app) onboardCommand() *cobra.Command {
	var (
		cmd  *cobra.Command
		opts onboardOptions
	)
	cmd = a.command("onboard", "Set Lull up: check this machine, choose an image and an account, and prepare the image", func(ctx context.Context, _ []string) error {
		if err := refuseEmpty(cmd.Flags(), "image", "account"); err != nil {
			return err
		} else if opts.status {
			return a.onboardStatus(ctx)
		}
		return a.onboard(ctx, opts)
	})
	cmd.Long = cmd.Short + ".\n\nIt can be run again at any time. With no terminal, or with --yes, it asks nothing and keeps what\nno option changes. Ctrl-C leaves the preparation going."
	flags := cmd.Flags()
	flags.StringVar(&opts.image, "image", "", "make this the default image")
	flags.StringVar(&opts.account, "account", "", "make this `account` the default, or none")
	flags.BoolVar(&opts.noPrepare, "no-prepare", false, "leave the image until its first use")
	flags.BoolVar(&opts.status, "status", false, "only say what is done and what is left, and follow a preparation")
	opts.yes = yesFlag(cmd)
	for _, other := range []string{"image", "account", "no-prepare"} {
		cmd.MarkFlagsMutuallyExclusive("status", other)
	}
	return cmd
}

func agentOfImage(agents []api.Agent, image string) (api.Agent, bool) {
	name, _, _ := strings.Cut(image, "+")
	if i := slices.IndexFunc(agents, func(agent api.Agent) bool { return agent.Name == name }); i >= 0 {
		return agents[i], true
	}
	return api.Agent{}, false
}

func (a *app) onboard(ctx context.Context, opts onboardOptions) error {
	c, asks := a.host(), a.canAsk() && !*opts.yes
	checks, err := a.look().Doctor(ctx)
	if err != nil {
		return err
	} else if i := slices.IndexFunc(checks, hasFailed); i >= 0 {
		return api.Errorf(api.CodeUnsupported, "this machine is not ready: %s: %s", checks[i].Name, checks[i].Detail).WithHint("%s; then: lull onboard", cmp.Or(checks[i].Fix, "lull doctor"))
	}
	if opts.image == "" && asks {
		if opts.image, err = a.askForImage(ctx); err != nil {
			return err
		}
	}
	if opts.account != "" {
		_, err = c.SetDefaultAccount(ctx, opts.account)
	}
	if err == nil && opts.image != "" {
		_, err = c.Configure(ctx, "defaults.image", opts.image)
	}
	if err != nil {
		return err
	}
	s, err := readSetUp(ctx, c, checks)
	if err == nil && s.Agent != "" && s.Account == "" && opts.account == "" && asks {
		err = a.onboardAccount(ctx, s.Agent)
	}
	if err == nil && !s.Ready && !opts.noPrepare {
		if !a.json {
			note("Preparing the %s image. After Ctrl-C that goes on, and `lull onboard --status` follows it.", s.Image)
		}
		err = a.awaitImage(ctx, c, s.Image)
	}
	if err != nil {
		return err
	}
	return a.answerSetUp(ctx, c)
}

func hasFailed(check api.Check) bool { return check.Status == api.CheckFailed }

// askForImage puts first, for Enter, the image that is chosen already.
func (a *app) askForImage(ctx context.Context) (string, error) {
	first, imageErr := a.startingImage(ctx)
	agents, err := a.look().Agents(ctx)
	if err = cmp.Or(imageErr, err); err != nil {
		return "", err
	}
	images, about := []string{first}, map[string]string{}
	for _, agent := range append(agents, api.Agent{Name: labImage, About: "a Debian shell, with no agent"}) {
		if about[agent.Name] = agent.About; agent.Name != first {
			images = append(images, agent.Name)
		}
	}
	var choices []string
	for _, image := range images {
		choices = append(choices, fmt.Sprintf("%-12s %s", image, about[image]))
	}
	picked, err := pick("What should a new sandbox have, unless you say otherwise?", choices...)
	return images[picked], err
}

// onboardAccount sets the default account only if the agent could not otherwise tell which to use.
func (a *app) onboardAccount(ctx context.Context, agent string) error {
	account, err := a.askForAccount(ctx, agent)
	if err != nil || account == api.NoAccount {
		return err
	}
	found, err := a.findAgent(ctx, agent)
	if err != nil || found.Account == account {
		return err
	}
	if _, err = a.host().SetDefaultAccount(ctx, account); err == nil {
		note("Every new sandbox gets the account %s; `lull account default none` ends that.", account)
	}
	return err
}

func (a *app) awaitImage(ctx context.Context, c *client.Client, image string) error {
	_, err := watch(ctx, a, image, "preparing the "+image+" image", func() (api.Image, error) { return c.Bake(ctx, image) })
	return err
}

// onboardStatus follows only what the host can make from a name, since that is how it joins the work.
func (a *app) onboardStatus(ctx context.Context) error {
	c := a.look()
	o, statusErr := c.Onboarding(ctx)
	agents, err := c.Agents(ctx)
	if err = cmp.Or(statusErr, err); err != nil {
		return err
	}
	for _, job := range o.Preparing {
		if _, isAgent := agentOfImage(agents, job.Image); !a.json && (isAgent || job.Image == o.Image || job.Image == labImage) {
			note("The %s image is being prepared: %s", job.Image, job.Message)
			if err := a.awaitImage(ctx, a.connect(a.launcher.Existing), job.Image); err != nil {
				return err
			}
		}
	}
	return a.answerSetUp(ctx, c)
}

func readSetUp(ctx context.Context, c *client.Client, checks []api.Check) (s setUp, err error) {
	agents, agentsErr := c.Agents(ctx)
	s.Onboarding, err = c.Onboarding(ctx)
	agent, _ := agentOfImage(agents, s.Image)
	s.Agent, s.Account, s.Checks = agent.Name, agent.Account, checks
	step := func(name string, done bool, detail, next string) {
		if done {
			next = ""
		}
		s.Steps = append(s.Steps, setUpStep{name, done, detail, next})
	}
	if i := slices.IndexFunc(checks, hasFailed); i >= 0 {
		step("machine", false, checks[i].Name+": "+checks[i].Detail, cmp.Or(checks[i].Fix, "lull doctor"))
	} else {
		step("machine", true, "it can run sandboxes", "")
	}
	if s.Chosen {
		step("image", true, "new sandboxes get "+s.Image, "")
	} else {
		step("image", true, "none is chosen, so new projects get "+usualAgent+" and other sandboxes "+s.Image, "")
	}
	switch {
	case s.Account != "":
		step("account", true, s.Agent+" uses "+s.Account, "")
	case len(agent.Accounts) > 0:
		step("account", false, s.Agent+" could use any of "+formatNames(agent.Accounts), "lull account default "+agent.Accounts[0])
	case s.Agent != "":
		step("account", false, s.Agent+" has none", "lull account add work; or sign in inside, with --account none")
	}
	prepared := map[bool]string{true: " is ready", false: " is not prepared"}[s.Ready]
	if i := slices.IndexFunc(s.Preparing, func(job api.Event) bool { return job.Image == s.Image }); i >= 0 {
		step("prepared", s.Ready, s.Image+" is being prepared: "+s.Preparing[i].Message, "lull onboard --status")
	} else {
		step("prepared", s.Ready, s.Image+prepared, "lull onboard")
	}
	s.Done = !slices.ContainsFunc(s.Steps, func(step setUpStep) bool { return !step.Done })
	return s, cmp.Or(agentsErr, err)
}

func (a *app) answerSetUp(ctx context.Context, c *client.Client) error {
	checks, err := c.Doctor(ctx)
	if err != nil {
		return err
	}
	s, err := readSetUp(ctx, c, checks)
	if err != nil {
		return err
	}
	var text strings.Builder
	line := func(mark, name, detail, next string) {
		if fmt.Fprintf(&text, "%s %-10s  %s\n", mark, name, detail); next != "" {
			fmt.Fprintf(&text, "%-12s  next: %s\n", "", next)
		}
	}
	for _, step := range s.Steps {
		line(map[bool]string{true: "✓", false: "·"}[step.Done], step.Name, step.Detail, step.Next)
	}
	for _, check := range checks {
		if check.Status == api.CheckWarning {
			line("!", check.Name, check.Detail, check.Fix)
		}
	}
	if s.Done {
		fmt.Fprintf(&text, "\nIn a project's folder: %s up\nWith no project:       %[1]s new", os.Args[0])
	}
	return a.answer(s, "%s", strings.TrimSpace(text.String()))
}
