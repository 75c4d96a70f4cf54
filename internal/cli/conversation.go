package cli

import "github.com/spf13/cobra"

func (a *app) conversationCommands() []*cobra.Command { return nil }
