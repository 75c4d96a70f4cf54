package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/home"
)

const (
	// sshDomain ends the name by which OpenSSH knows a sandbox.
	sshDomain = ".lull"
	// sshProxy is the command that OpenSSH runs to connect. Users keep its command line in
	// their own files, so it can be added to, never changed.
	sshProxy = "ssh-proxy"
)

// sshOption is a line of ssh_config.
type sshOption struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (a *app) sshConfigCommand() *cobra.Command {
	cmd := a.command("ssh-config [NAME]", "Print the settings with which ssh, scp, rsync and editors reach NAME.lull", func(_ context.Context, args []string) error {
		// OpenSSH gives the name to a shell, inside quotes that it must not be able to close.
		hosts := "*" + sshDomain + ` "!*'*"`
		if len(args) > 0 {
			name := strings.TrimSuffix(args[0], sshDomain)
			if name == "" || name[0] == '-' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
				return api.Errorf(api.CodeInvalid, "%.60q is not a sandbox's name", args[0]).WithHint("lull ls")
			}
			hosts = name + sshDomain
		}
		options, err := sshOptions(a.launcher.Home, "'%n'")
		if err != nil {
			return err
		}
		text := "Host " + hosts
		for _, option := range options {
			text += fmt.Sprintf("\n  %s %s", option.Name, option.Value)
		}
		return a.answer(append([]sshOption{{"Host", hosts}}, options...), "%s", text)
	})
	cmd.Long = cmd.Short + ".\n\nWith no NAME they hold for every sandbox, present or future. OpenSSH takes the first value\nthat it finds for each, so put them above any `Host *` in ~/.ssh/config."
	cmd.Example = "  lull ssh-config >> ~/.ssh/config\n  ssh demo.lull\n  scp notes.txt demo.lull:"
	return cmd
}

// sshOptions returns what OpenSSH needs to reach a store. proxyArgs is already quoted.
func sshOptions(store home.Home, proxyArgs string) ([]sshOption, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for _, path := range []string{self, string(store)} {
		if strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(path, "${") {
			return nil, api.Errorf(api.CodeUnsupported, "OpenSSH cannot be given the path %q", path).WithHint("use a path with no control character and no ${")
		}
	}
	return []sshOption{
		{"User", api.ImageUser},
		{"ProxyCommand", fmt.Sprintf("%s %s --store %s %s", quoteForProxy(self), sshProxy, quoteForProxy(string(store)), proxyArgs)},
		{"HostKeyAlias", api.SSHHostAlias},
		{"UserKnownHostsFile", `"` + strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`).Replace(store.SSHKnownHosts()) + `"`},
		{"StrictHostKeyChecking", "yes"},
		// A setting meant for machines that the user trusts must not reach a sandbox.
		{"ForwardAgent", "no"},
		{"Ciphers", "aes128-gcm@openssh.com"},
	}, nil
}

// quoteForProxy makes one word that OpenSSH, and then any login shell, leaves as it is.
func quoteForProxy(word string) string {
	return "'" + strings.NewReplacer(`%`, `%%`, `'`, `'"'"'`, `\`, `'\\'`).Replace(word) + "'"
}
