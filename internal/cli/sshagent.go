package cli

import (
	"github.com/spf13/pflag"

	"lull/api"
)

const (
	sshAgentFlag  = "ssh-agent"
	sshAgentUsage = "let its programs list and sign with the keys in the host's SSH agent"
)

// sshAgentChange returns nil if the setting is to stay as it is.
func sshAgentChange(flags *pflag.FlagSet) *bool {
	if on, err := flags.GetBool(sshAgentFlag); err == nil && flags.Changed(sshAgentFlag) {
		return &on
	}
	return nil
}

func describeSSHAgent(on bool) string {
	if on {
		return "ssh agent on"
	}
	return "ssh agent off"
}

// warnOfNoAgent is for a command that has just turned forwarding on.
func (a *app) warnOfNoAgent(s api.Sandbox) {
	if s.SSHAgentNote != "" && !a.json {
		note("lull: %s", s.SSHAgentNote)
		note("next: lull host stop, and then any lull command from a shell where ssh-add -l works")
	}
}
