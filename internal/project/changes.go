package project

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lull/api"
)

// Change is one difference between two states.
type Change struct {
	// Key is the same for two changes of the same thing. For a single value it is the field of api.SetRequest.
	Key  string
	Text string
	// Widens means that the user must agree.
	Widens bool
}

type changes []Change

func (c *changes) add(key string, widens bool, format string, args ...any) {
	*c = append(*c, Change{key, fmt.Sprintf(format, args...), widens})
}

func (c *changes) value(key, label, from, to string, widens bool) {
	if from != to {
		c.add(key, widens, "%s: %s, from %s", label, to, from)
	}
}

func (c *changes) each(key string, items []string, widens bool, format string) {
	for _, item := range items {
		c.add(key+" "+item, widens, format, item)
	}
}

// Changes lists what a plan does, but for the starting and ending of processes.
func (d Defaults) Changes(p Plan) []Change {
	have, want := p.Have, p.Want
	var c changes
	// Whoever picks the name picks what the user's next commands act on.
	c.value("name", "name", have.Name, want.Name, true)
	if image := cmp.Or(want.Image, want.Base); image != "" && d.Doubts(image) {
		c.add("image", true, "image: %s, which is pulled with your credentials, or else is one of your own", image)
	}
	c.value("cpus", "cpus", fmt.Sprint(have.CPUs), fmt.Sprint(want.CPUs), leaps(have.CPUs, want.CPUs))
	if have.MemoryMiB != want.MemoryMiB {
		c.add("memory_mib", leaps(have.MemoryMiB, want.MemoryMiB), "memory: %s, from %s", formatMiB(want.MemoryMiB), formatMiB(have.MemoryMiB))
	}
	if have.DiskMiB != 0 && want.DiskMiB == 0 {
		c.add("disk_mib", true, "disk: no limit")
	} else if have.DiskMiB != want.DiskMiB {
		c.add("disk_mib", leaps(have.DiskMiB, want.DiskMiB), "disk: %s", formatMiB(want.DiskMiB))
	}
	c.value("idle", "idle", have.Idle, want.Idle, false)
	// A shutdown ends programs, so the user must agree to a file's own time for it.
	c.value("shutdown_after", "idle shutdown", have.ShutdownAfter, want.ShutdownAfter, d.Exposed)
	c.access(p)
	if d.SignsIn && want.Account == api.NoAccount && have.Account != api.NoAccount && want.Network != api.NetworkNone {
		c.add("sign_in", true, "network: with no account, its agent's sign-in hosts are open")
	}

	env := p.EnvChange()
	// Every command gets the variables, root's too.
	c.each("env", slices.Sorted(maps.Keys(env.Set)), !d.Sudo, "env: set %s")
	c.each("env", env.Unset, !d.Sudo, "env: unset %s")
	for _, next := range want.Processes {
		last := find(have.Processes, next.Name)
		if next.KeepAwake && (last == nil || !last.KeepAwake) {
			c.add("keep_awake "+next.Name, false, "keep_awake: it never dozes while %s runs", next.Name)
		}
		if next.User != "" && !d.Sudo && !sameProcess(last, &next) {
			c.add("user "+next.Name, true, "user: %s runs as %s, though sudo is off: %.200q", next.Name, next.User, strings.Join(next.Argv, " "))
		}
	}
	return c
}

// access lists the changes in what a sandbox can reach, and in what can reach it.
func (c *changes) access(p Plan) {
	have, want := p.Have, p.Want
	c.value("network", "network", string(have.Network), string(want.Network), slices.Index(api.NetworkModes, want.Network) > slices.Index(api.NetworkModes, have.Network))
	// A rule that is allowed again counts, since its name is then resolved anew, perhaps to a private address.
	rules := p.NetworkChange()
	c.each("allow", rules.Allow, true, "network: allow %s")
	c.each("allow", without(have.Allow, want.Allow), false, "network: no longer allow %s")
	c.each("deny", rules.Deny, false, "network: deny %s")
	c.each("deny", without(have.Deny, want.Deny), true, "network: no longer deny %s")

	c.each("ports", without(have.Ports, want.Ports), false, "port: close %s")
	for _, port := range without(want.Ports, have.Ports) {
		if isLoopback(port) {
			c.add("ports "+port, true, "port: open %s on this machine's loopback", port)
		} else {
			c.add("ports "+port, true, "port: open %s, NOT on loopback: other machines can reach it", port)
		}
	}

	c.value("account", "account", have.Account, want.Account, want.Account != api.NoAccount)
	revoke, grant := p.Secrets()
	c.each("secrets", grant, true, "secret: grant %s")
	c.each("secrets", revoke, false, "secret: revoke %s")
	if want.SSHAgent && !have.SSHAgent {
		c.add("ssh_agent", true, "ssh_agent: it can sign with the keys in your SSH agent")
	} else if have.SSHAgent && !want.SSHAgent {
		c.add("ssh_agent", false, "ssh_agent: off")
	}

	if have.Isolated && !want.Isolated {
		c.add("isolated", true, "isolated: no more; it can read and write the project's folder")
	}
	if want.AllowGitHooks && !have.AllowGitHooks {
		c.add("allow_git_hooks", true, "allow_git_hooks: it can write hooks that your own git runs, outside the sandbox")
	}
	for _, folder := range without(want.Local, have.Local) {
		c.add("local", false, "local: keep %s on its own disk", folder)
	}
	for _, folder := range without(have.Local, want.Local) {
		c.add("local", !want.Isolated, "local: share %s, which was hidden from it", folder)
	}
}

// leaps reports whether a limit grows so much that it might be none. A smaller rise is only told.
func leaps(from, to int) bool { return from != 0 && to > 4*from }

// Doubts reports whether an image needs a question. The host pulls it whatever the sandbox's
// network, so even its name can carry something out.
func (d Defaults) Doubts(image string) bool { return d.Exposed && !slices.Contains(d.Images, image) }

// Beyond lists the access that want has and other lacks. A new sandbox is held to this against each
// that could have written its file, so that none gets out by having another made.
func Beyond(other, want State) []Change {
	var c changes
	c.access(Plan{Have: other, Want: want})
	return Widenings(c)
}

// Widenings picks out the changes that widen.
func Widenings(all []Change) []Change {
	return slices.DeleteFunc(slices.Clone(all), func(c Change) bool { return !c.Widens })
}

// Fixed names what the file asks for and a sandbox that exists cannot take.
func Fixed(file api.ProjectSpec, have State) (keys []string) {
	if file.Isolated != have.Isolated {
		keys = append(keys, fmt.Sprint("isolated: ", file.Isolated))
	}
	if file.AllowGitHooks != have.AllowGitHooks {
		keys = append(keys, fmt.Sprint("allow_git_hooks: ", file.AllowGitHooks))
	}
	return keys
}
