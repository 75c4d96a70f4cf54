package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lull/api"
	"lull/internal/project"
)

// usualAgent is what a first project gets, unless the user has chosen a default image.
const usualAgent = "claude-code"

// initAnswer is what init prints as JSON.
type initAnswer struct {
	Path    string          `json:"path"`
	Project api.ProjectSpec `json:"project"`
}

// flagFor names a key's option as create does.
func flagFor(key project.Key) string {
	return cmp.Or(map[string]string{"ports": "port", "secrets": "secret"}[key.Name], strings.ReplaceAll(key.Name, "_", "-"))
}

func (a *app) initCommand() *cobra.Command {
	var (
		cmd   *cobra.Command
		force bool
	)
	cmd = a.command("init", "Make this folder a project: write its lull.yaml", func(ctx context.Context, _ []string) error {
		values := map[string][]string{}
		for _, key := range project.Keys {
			flag := cmd.Flags().Lookup(flagFor(key))
			if list, isList := flag.Value.(pflag.SliceValue); isList {
				values[key.Name] = list.GetSlice()
			} else if flag.Changed {
				values[key.Name] = []string{flag.Value.String()}
			}
		}
		dir, err := workingFolder()
		if err == nil {
			err = a.checkProjectFolder(dir)
		}
		if err != nil {
			return err
		}
		written, err := a.writeProject(ctx, dir, values, force)
		if err != nil {
			return err
		}
		return a.answer(written, "Wrote %s, for %s.\nTo start it: %s up", written.Path, cmp.Or(written.Project.Agent, written.Project.Image, written.Project.Dockerfile), os.Args[0])
	})
	cmd.Long = cmd.Short + ".\n\nEach option becomes a key of the file. With no image named, it is " + usualAgent + ", or the setting\ndefaults.image if you have set that. Then `lull up` makes the sandbox, with this folder shared."
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, key := range project.Keys {
		switch name := flagFor(key); {
		case key.Kind == project.Switch:
			flags.Bool(name, false, key.About)
		case key.Kind == project.Single:
			flags.String(name, "", key.About)
		case name == "env":
			flags.StringArrayP(name, "e", nil, key.About)
		default:
			flags.StringSlice(name, nil, key.About)
		}
	}
	flags.BoolVar(&force, "force", false, "replace the file that is there")
	acceptYes(cmd)
	return cmd
}

func (a *app) startingImage(ctx context.Context) (string, error) {
	o, err := a.look().Onboarding(ctx)
	if !o.Chosen {
		return usualAgent, err
	}
	return o.Image, err
}

// fillInImage adds the key that names the image, if values have none.
func (a *app) fillInImage(ctx context.Context, values map[string][]string) error {
	if values["image"] != nil || values["agent"] != nil || values["dockerfile"] != nil {
		return nil
	}
	image, imageErr := a.startingImage(ctx)
	agents, err := a.look().Agents(ctx)
	switch agent, found := agentOfImage(agents, image); {
	case values["base"] != nil:
		values["agent"] = []string{cmp.Or(agent.Name, usualAgent)}
	case found && image == agent.Name:
		values["agent"] = []string{image}
	default:
		values["image"] = []string{image}
	}
	return cmp.Or(imageErr, err)
}

func (a *app) writeProject(ctx context.Context, dir string, values map[string][]string, force bool) (written initAnswer, err error) {
	old, err := project.FileIn(dir)
	if err != nil {
		return written, err
	} else if old != "" && !force {
		return written, api.Errorf(api.CodeExists, "%s is already there", old).WithHint("lull up; or to replace it: lull init --force")
	}
	if err := a.fillInImage(ctx, values); err != nil {
		return written, err
	}
	var spare string
	if info, err := os.Stat(filepath.Join(dir, "Dockerfile")); err == nil && info.Mode().IsRegular() && values["dockerfile"] == nil {
		spare = "Dockerfile"
	}
	text, spec, err := project.Draft(values, spare)
	if err != nil {
		return written, err
	}
	written = initAnswer{cmp.Or(old, filepath.Join(dir, project.FileName)), spec}
	if err := writeAnew(written.Path, text, old != ""); err != nil {
		return written, api.Errorf(api.CodeRefused, "cannot write the project's file: %v", err).WithHint("use a folder that you can write to")
	}
	if spare != "" && !a.json {
		note("This folder's Dockerfile is not used. A comment in %s shows how to build from it.", filepath.Base(written.Path))
	}
	return written, nil
}

// writeAnew never writes through a link, which a guest may have put there.
func writeAnew(path string, text []byte, replace bool) error {
	if replace {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
