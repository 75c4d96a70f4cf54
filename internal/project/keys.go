package project

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"lull/api"
	"lull/internal/policy"
)

func (r *reader) project(root *yaml.Node) {
	allow, deny := r.set(&r.Allow, parseAllowance), r.set(&r.Deny, parseRule)
	maps.Copy(r.lines, r.known("a project", root, fields{
		"name":       one(r, &r.Name, parseName),
		"image":      one(r, &r.Image, parseImage),
		"agent":      one(r, &r.Agent, func(text string) (string, error) { return parseName(strings.ToLower(text)) }),
		"base":       one(r, &r.Base, parseImage),
		"dockerfile": one(r, &r.Dockerfile, parseInnerPath),
		"context":    one(r, &r.Context, parseInnerPath),

		"cpus":   one(r, &r.CPUs, parseCPUs),
		"memory": one(r, &r.MemoryMiB, parseMemory),
		"disk":   one(r, &r.DiskMiB, parseDisk),
		"idle":   r.shortOr("hibernate_after", fields{"hibernate_after": one(r, &r.Idle, parseIdle), "shutdown_after": one(r, &r.ShutdownAfter, parseIdle)}),

		"network":   r.shortOr("mode", fields{"mode": one(r, &r.Network, policy.ParseMode), "allow": allow, "deny": deny}),
		"allow":     allow,
		"deny":      deny,
		"ports":     r.set(&r.Ports, cleanPort),
		"account":   one(r, &r.Account, parseWord),
		"secrets":   r.set(&r.Secrets, parseWord),
		"ssh_agent": one(r, &r.SSHAgent, parseSwitch),

		"isolated":        one(r, &r.Isolated, parseSwitch),
		"local":           r.set(&r.Local, parseInnerPath),
		"allow_git_hooks": one(r, &r.AllowGitHooks, parseSwitch),

		"env":       r.env(&r.Env),
		"sessions":  r.processes(&api.TerminalSize{}),
		"processes": r.processes(nil),
	}))
	r.checkTogether()
	if r.Dockerfile != "" {
		r.Context = cmp.Or(r.Context, path.Dir(r.Dockerfile))
	}
}

// checkTogether refuses keys that are each right and do not fit each other.
func (r *reader) checkTogether() {
	exclude := func(a, b string, both bool) {
		if both {
			r.fail(max(r.lines[a], r.lines[b]), fmt.Errorf("%s and %s exclude each other", a, b))
		}
	}
	exclude("image", "agent", r.Image != "" && r.Agent != "")
	exclude("image", "dockerfile", r.Image != "" && r.Dockerfile != "")
	exclude("base", "dockerfile", r.Base != "" && r.Dockerfile != "")
	exclude("isolated", "local", r.Isolated && len(r.Local) > 0)
	exclude("isolated", "allow_git_hooks", r.Isolated && r.AllowGitHooks)
	for _, rule := range r.Allow {
		exclude("allow "+rule, "deny "+rule, r.lines["deny "+rule] != 0)
	}
	switch {
	case r.Base != "" && r.Agent == "":
		r.fail(r.lines["base"], errors.New("base is what an agent is installed on; add agent, or write image"))
	case r.Context != "" && r.Dockerfile == "":
		r.fail(r.lines["context"], errors.New("context is the folder that a Dockerfile copies from; add dockerfile"))
	case len(r.Allow)+len(r.Deny) > policy.MaxRules:
		r.fail(max(r.lines["network"], r.lines["allow"], r.lines["deny"]), fmt.Errorf("a sandbox can have %d rules", policy.MaxRules))
	case len(r.Ports) > maxPorts:
		r.fail(r.lines["ports"], fmt.Errorf("a sandbox can have %d ports", maxPorts))
	case r.err == nil:
		for i, a := range r.Ports {
			for _, b := range r.Ports[:i] {
				p, q := portOf(a), portOf(b)
				exclude("ports "+a, "ports "+b, serves(a, b) || serves(b, a) || p.HostPort != 0 && p.HostPort == q.HostPort)
			}
		}
	}
}

// env takes a mapping, or a list of NAME=VALUE.
func (r *reader) env(into *map[string]string) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		add := func(name, value string, given bool, at *yaml.Node) {
			if _, twice := (*into)[name]; twice {
				r.failf(at, "%.60q is here a second time", name)
			} else if _, err := parseWord(name); err != nil {
				r.failf(at, "%.60q is not the name of a variable", name)
			} else if !given {
				r.failf(at, `%s has no value, and none is taken from the host; write "" for an empty one`, name)
			} else if *into == nil {
				*into = map[string]string{name: value}
			} else {
				(*into)[name] = value
			}
		}
		if unaliased(n).Kind == yaml.SequenceNode {
			r.items(key, n, func(item *yaml.Node) {
				name, value, given := strings.Cut(r.text("an item of "+key, item), "=")
				add(name, value, given, item)
			})
			return
		}
		r.pairs(key, n, strings.TrimSpace, func(name string, at, value *yaml.Node) {
			add(name, r.text("a variable", value), !isNull(unaliased(value)), at)
		})
	}
}

// processes takes a mapping from each name to its command, or to a mapping that has that.
func (r *reader) processes(terminal *api.TerminalSize) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		r.pairs(key, n, strings.TrimSpace, func(name string, at, value *yaml.Node) {
			p := api.ProcessRequest{Restart: api.RestartNo, Terminal: terminal}
			one(r, &p.Name, parseName)(key, at)
			if unaliased(value).Kind == yaml.MappingNode {
				r.known(name, value, fields{
					"command":    r.command(&p.Argv),
					"workdir":    one(r, &p.Workdir, parseLine),
					"user":       one(r, &p.User, parseLine),
					"env":        r.env(&p.Env),
					"restart":    one(r, &p.Restart, parseRestart),
					"keep_awake": one(r, &p.KeepAwake, parseSwitch),
				})
			} else if !isNull(unaliased(value)) {
				r.command(&p.Argv)(name, value)
			}
			switch {
			case len(p.Argv) == 0 && terminal == nil:
				r.failf(at, "%s has no command", name)
			case slices.ContainsFunc(r.Processes, named(name)):
				r.failf(at, "%s is both a session and a process", name)
			case len(r.Processes) == api.MaxProcesses:
				r.failf(at, "a sandbox can have %d sessions and processes", api.MaxProcesses)
			}
			r.Processes, r.lines["processes "+name] = append(r.Processes, p), at.Line
		})
	}
}

func named(name string) func(api.ProcessRequest) bool {
	return func(p api.ProcessRequest) bool { return p.Name == name }
}

// command takes a line for the shell, or a list of arguments.
func (r *reader) command(argv *[]string) func(string, *yaml.Node) {
	return func(key string, n *yaml.Node) {
		var program string
		if unaliased(n).Kind == yaml.ScalarNode {
			program = r.text(key, n)
			*argv = []string{"/bin/sh", "-c", program}
		} else if r.items(key, n, func(item *yaml.Node) { *argv = append(*argv, r.text("an argument", item)) }); len(*argv) > 0 {
			program = (*argv)[0]
		}
		if strings.TrimSpace(program) == "" {
			r.failf(n, "the command is empty")
		}
	}
}
