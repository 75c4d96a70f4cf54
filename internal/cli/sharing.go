package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"lull/api"
)

const localUsage = "keep this subfolder of the shared folder on the sandbox's own disk; can be repeated"

func registerSharing(flags *pflag.FlagSet, sharing *api.Sharing) {
	flags.StringArrayVar(&sharing.Local, "local", nil, localUsage)
	flags.BoolVar(&sharing.AllowGitHooks, "allow-git-hooks", false, "let it write git hooks and settings that the host's git would run")
}

func registerLocalChange(flags *pflag.FlagSet) {
	flags.StringArray("local", nil, localUsage+`, replaces the list, and "" empties it`)
}

// localChange returns nil if the list is to stay as it is.
func localChange(flags *pflag.FlagSet) *[]string {
	if !flags.Changed("local") {
		return nil
	}
	local := flags.Lookup("local").Value.(pflag.SliceValue).GetSlice()
	if slices.Equal(local, []string{""}) {
		local = []string{}
	}
	return &local
}

func describeLocal(local []string) string {
	return "local folders " + cmp.Or(strings.Join(local, ", "), "none")
}
