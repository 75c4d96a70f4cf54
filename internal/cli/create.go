package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lull/api"
	"lull/internal/units"
)

// resources is the options that create and set share.
type resources struct {
	flags                             *pflag.FlagSet
	cpus                              int
	memory, disk, idle, shutdownAfter string
}

func (r *resources) register(flags *pflag.FlagSet) {
	r.flags = flags
	flags.IntVar(&r.cpus, "cpus", 0, "the most CPUs that it may use")
	flags.StringVar(&r.memory, "memory", "", "the most memory that it may use, such as 512M or 2G")
	flags.StringVar(&r.disk, "disk", "", "the size of its disk, such as 20G, or none")
	flags.StringVar(&r.idle, "idle", "", "how long it may idle before it dozes, or never (default: the setting idle.hibernate_after)")
	flags.StringVar(&r.shutdownAfter, "shutdown-after", "", "how long it may idle before it is shut down, or never (default: the setting idle.shutdown_after)")
}

func (r *resources) changes() (req api.SetRequest, err error) {
	if r.flags.Changed("cpus") {
		req.CPUs = &r.cpus
	}
	if r.flags.Changed("idle") {
		req.Idle = &r.idle
	}
	if r.flags.Changed("shutdown-after") {
		req.ShutdownAfter = &r.shutdownAfter
	}
	if req.MemoryMiB, err = r.size("memory", r.memory); err == nil {
		req.DiskMiB, err = r.size("disk", r.disk)
	}
	return req, err
}

func (r *resources) size(flag, text string) (*int, error) {
	if !r.flags.Changed(flag) {
		return nil, nil
	}
	if flag == "disk" && strings.EqualFold(text, "none") {
		return new(0), nil
	}
	mib, err := units.ParseMiB(text)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "--%s: %v", flag, err).WithHint("try --%s 2G", flag)
	}
	return &mib, nil
}

func parseEnv(entries []string) (map[string]string, error) {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, api.Errorf(api.CodeInvalid, "--env %s has no value", entry).WithHint(`--env %s="$%[1]s"`, entry)
		}
		env[name] = value
	}
	return env, nil
}

// refuseEmpty catches an unset shell variable, which the API would read as "the default".
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return usageError("--%s is empty", name)
		}
	}
	return nil
}

// absolute resolves a folder as a shell would have, including in --workspace=~/x.
func absolute(dir string) (string, error) {
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		home, err := os.UserHomeDir()
		return home + dir[1:], err
	}
	if filepath.IsAbs(dir) {
		return dir, nil
	}
	// Joining would cancel ".." against a link before the host has followed it.
	wd, err := os.Getwd()
	return wd + "/" + dir, err
}

func (a *app) createCommand() *cobra.Command {
	return a.creatingCommand("create NAME [-- CMD...]", "Make a sandbox, stopped unless --start", func(ctx context.Context, req api.CreateRequest, create creator) error {
		began := time.Now()
		sandbox, err := create(ctx, req)
		if err != nil {
			return err
		}
		return a.answerState(sandbox, began)
	})
}

// creator makes a sandbox, first building the image if the command line gave a Dockerfile.
type creator func(context.Context, api.CreateRequest) (api.Sandbox, error)

// creatingCommand returns a command that takes the options for making a sandbox. If use has
// [NAME], the request may have no name.
func (a *app) creatingCommand(use, short string, run func(context.Context, api.CreateRequest, creator) error) *cobra.Command {
	var (
		cmd        *cobra.Command
		req        = api.CreateRequest{Start: new(false)}
		limits     resources
		env        []string
		isolated   bool
		dockerfile string
	)
	create := func(ctx context.Context, req api.CreateRequest) (_ api.Sandbox, err error) {
		if dockerfile != "" {
			if req, err = a.buildFor(ctx, req, dockerfile); err != nil {
				return api.Sandbox{}, err
			}
		}
		return a.create(ctx, req)
	}
	cmd = a.command(use, short, func(ctx context.Context, args []string) error {
		dash := cmd.ArgsLenAtDash()
		nameless := dash == 0 || len(args) == 0
		if nameless {
			args, dash = append([]string{""}, args...), 1
		}
		switch {
		case args[0] == "" && (!nameless || !strings.Contains(use, "[NAME]")):
			return usageError("NAME is missing")
		case dockerfile != "" && (req.Image != "" || req.Base != ""):
			return usageError("--dockerfile excludes --image and --base: its FROM names the base")
		case len(args) > 1 && dash != 1:
			return api.Errorf(api.CodeInvalid, "unexpected argument %q", args[1]).WithHint("put a main command after --")
		case isolated && req.Workspace != "":
			return usageError("--workspace and --isolated exclude each other")
		}
		changes, err := limits.changes()
		if err = cmp.Or(err, refuseEmpty(cmd.Flags(), "workspace", "image", "dockerfile", "agent", "base", "engine", "idle", "shutdown-after", "network", "account")); err != nil {
			return err
		}
		req.Name, req.Command, req.CPUs, req.MemoryMiB, req.DiskMiB = args[0], args[1:], changes.CPUs, changes.MemoryMiB, changes.DiskMiB
		req.Idle, req.ShutdownAfter = limits.idle, limits.shutdownAfter
		if req.Env, err = parseEnv(env); err == nil && req.Workspace != "" {
			req.Workspace, err = absolute(req.Workspace)
		}
		if err == nil && dockerfile != "" {
			dockerfile, err = absolute(dockerfile)
		}
		if err != nil {
			return err
		}
		return run(ctx, req, create)
	})
	cmd.Long = cmd.Short + ".\n\nCMD is the main command: when it exits, the sandbox is completed or failed."
	flags := cmd.Flags()
	flags.StringVar(&req.Image, "image", "", "the image to start from (default: the setting defaults.image)")
	flags.StringVar(&dockerfile, "dockerfile", "", "build this as the image NAME-image, from the files in its folder, and start from that")
	flags.StringVar(&req.Engine, "engine", "", "the engine to run on (default: the setting defaults.engine)")
	flags.StringVar(&req.Workspace, "workspace", "", "a host folder to share at /workspace; made if missing")
	flags.BoolVar(&isolated, "isolated", false, "share no folder (the default)")
	flags.BoolVar(&req.Entrypoint, "entrypoint", false, "run the image's own ENTRYPOINT and CMD as the main command")
	registerAgent(flags, &req.AgentChoice)
	registerSharing(flags, &req.Sharing)
	registerAccess(flags, &req.Access)
	limits.register(flags)
	flags.StringVar((*string)(&req.Network), "network", "", modeUsage+" (default: the setting defaults.network)")
	flags.StringSliceVar(&req.Allow, "allow", nil, "also let it reach this; see: lull net allow --help")
	flags.StringSliceVar(&req.Deny, "deny", nil, "keep it from this")
	flags.StringArrayVarP(&env, "env", "e", nil, "set NAME=VALUE for every command")
	flags.BoolVar(&req.SSHAgent, sshAgentFlag, false, sshAgentUsage)
	flags.BoolVar(req.Start, "start", false, "start it now")
	flags.BoolVar(&req.Prepare, "prepare", false, "prepare its image now, and leave it stopped")
	return cmd
}
