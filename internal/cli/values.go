package cli

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lull/api"
	"lull/internal/provider"
)

// Reading secret values. No message here quotes what was typed, wherever it was put.

const giveValueHint = "type it at the prompt, pipe it in, or use --from-env VARIABLE"

// valueSource is where a command gets a secret value.
type valueSource struct {
	cmd      *cobra.Command
	variable string
}

// register gives cmd, whose one argument is a name, its option, and makes it refuse a value
// on its command line.
func (s *valueSource) register(cmd *cobra.Command) {
	s.cmd = cmd
	cmd.Flags().StringVar(&s.variable, "from-env", "", "take it from this environment `variable`")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
			return api.Errorf(api.CodeInvalid, "a value is never an argument, since other programs and your shell's history can read those").WithHint(giveValueHint)
		}
		return checkArgs(cmd, cmd.Use, args)
	}
	cmd.SetFlagErrorFunc(func(*cobra.Command, error) error {
		return errors.New("an option is unknown, or lacks a proper argument; no option takes the secret itself")
	})
}

// read returns the value as it was given. The host tidies and checks it.
func (s *valueSource) read(prompt string) (string, error) {
	switch {
	case s.cmd.Flags().Changed("from-env"):
		if value := os.Getenv(s.variable); value != "" {
			return value, nil
		}
		return "", api.Errorf(api.CodeInvalid, "the variable that --from-env names is empty, or not exported").WithHint("export it, and give its name with no $")
	case isTerminal(os.Stdin):
		return readHidden(prompt)
	}
	return readText(os.Stdin)
}

// readHidden reads keys itself, so that Ctrl-C leaves the terminal as it was.
func readHidden(prompt string) (string, error) {
	cooked, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), cooked) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword(prompt)
	// The line editor drops what is past this.
	const maxLine = 4096
	switch {
	case errors.Is(err, io.EOF):
		_, _ = os.Stderr.WriteString("\r\n")
		return "", api.Errorf(api.CodeCanceled, "nothing was changed").WithHint(giveValueHint)
	case errors.Is(err, term.ErrPasteIndicator):
		err = nil
	}
	if len(line) >= maxLine {
		return "", api.Errorf(api.CodeInvalid, "the prompt takes under 4 KiB").WithHint("pipe it in")
	}
	return line, err
}

// readText reads UTF-8, or the UTF-16 that a byte order mark announces.
func readText(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), provider.MaxLoginBytes+1))
	if len(text) > provider.MaxLoginBytes {
		return "", api.Errorf(api.CodeInvalid, "the input is over 1 MiB").WithHint("check which file you gave")
	}
	return string(text), err
}
