package cli

import (
	"github.com/spf13/pflag"

	"lull/api"
)

func registerSharing(flags *pflag.FlagSet, sharing *api.Sharing) {
	flags.BoolVar(&sharing.AllowGitHooks, "allow-git-hooks", false, "let it write git hooks and settings that the host's git would run")
}
