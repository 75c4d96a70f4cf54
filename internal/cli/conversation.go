package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/units"
)

func (a *app) conversationCommands() []*cobra.Command {
	return []*cobra.Command{a.sendCommand(), a.conversationCommand()}
}

func (a *app) sendCommand() *cobra.Command {
	var (
		req     = api.SendRequest{Until: api.StageRecorded}
		wait    bool
		timeout string
	)
	cmd := a.command("send NAME TEXT...", "Wake a sandbox, and give its agent a message", func(ctx context.Context, args []string) error {
		limit, err := units.ParseDuration(timeout)
		if err != nil {
			return usageError("--timeout: %v", err)
		}
		if req.Text, err = readMessage(args[1:]); err != nil {
			return err
		}
		if limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		name := args[0]
		exchange, err := a.send(ctx, name, req, wait)
		switch m := exchange.Message; {
		case err != nil && ctx.Err() != nil && m.ID == 0:
			return api.Errorf(api.CodeTimeout, "%s did not take the message within %s, and may yet", name, timeout).WithHint("lull conversation %s", name)
		case err != nil && ctx.Err() != nil:
			return api.Errorf(api.CodeTimeout, "after %s, %s", timeout, describeMessage(m)).WithHint("lull conversation %s --follow", name)
		case err != nil && m.ID != 0:
			return api.AsError(fmt.Errorf("%w; %s", err, describeMessage(m))).WithHint("lull conversation %s --follow", name)
		case err != nil:
			return err
		}
		return a.answerExchange(name, exchange, wait)
	})
	cmd.Example = "  lull send api --wait fix the failing test\n  lull send box --wait -- ls -l\n  git diff | lull send api -"
	flags := cmd.Flags()
	flags.StringVar(&req.Session, "session", "", "the session to type into; by default the image's own")
	flags.BoolVarP(&wait, "wait", "w", false, "wait for the reply, and print it")
	flags.StringVar(&timeout, "timeout", units.Never, "stop waiting after this long; the message still goes")
	return cmd
}

// readMessage reads just enough of standard input for the host to refuse too much.
func readMessage(words []string) (string, error) {
	text := strings.Join(words, " ")
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, api.MaxMessageBytes+1))
		if text = string(data); err != nil {
			return "", err
		}
	}
	if len(text) <= api.MaxMessageBytes && !utf8.ValidString(text) {
		return "", api.Errorf(api.CodeInvalid, "the message is not UTF-8 text").WithHint("convert it with iconv, or copy it in with lull cp")
	}
	return text, nil
}

// send returns the exchange as it last stood, with an error too.
func (a *app) send(ctx context.Context, name string, req api.SendRequest, wait bool) (exchange api.Exchange, err error) {
	c, list := a.host(), a.newChecklist(name)
	err = list.step(ctx, list.wayBack(ctx, c), func() (err error) {
		exchange, err = c.Send(ctx, name, req)
		return err
	})
	if err != nil {
		return exchange, err
	}
	changes, err := c.FollowConversation(ctx, name, exchange.Message.ID-1)
	if err != nil {
		return exchange, err
	}
	defer func() { _ = changes.Close() }()
	// reach has a step for each thing that the message waits for.
	reach := func(stage api.Stage, usual step) (err error) {
		for err == nil && !exchange.Reached(stage) {
			s, held := usual, exchange.Message.Note
			if held != "" {
				if s = (step{doing: held}); !a.json && !isTerminal(os.Stderr) {
					note("lull: %s", held)
				}
			}
			err = list.step(ctx, s, func() error {
				for exchange.Message.Note == held && !exchange.Reached(stage) {
					m, err := changes.Next()
					if err != nil {
						return err
					}
					exchange.Update(m)
				}
				return nil
			})
		}
		return err
	}
	session := exchange.Message.Session
	stage := map[bool]api.Stage{true: api.StageDelivered}[wait]
	err = reach(stage, step{doing: "waiting for " + session + " to take the message"})
	if state := exchange.Message.State; err != nil || state == api.MessageQueued || state == api.MessageUndelivered || !wait {
		return exchange, err
	}
	list.tick(session + " has the message")
	return exchange, reach(api.StageAnswered, step{doing: "waiting for the reply"})
}

func (a *app) answerExchange(name string, e api.Exchange, wait bool) error {
	m := e.Message
	look := fmt.Sprintf("lull attach %s %s", name, m.Session)
	switch {
	case m.State == api.MessageUndelivered || m.State == api.MessageUnanswered && wait:
		return api.Errorf(api.CodeRefused, "%s", describeMessage(m)).WithHint("lull screen %s %s", name, m.Session)
	case !wait:
		return a.answer(e, "%s", describeMessage(m))
	case a.json || e.Reply.Text != "":
		if err := a.answer(e, "%s", e.Reply.Text); err != nil {
			return err
		}
	}
	if e.Reply.Cut && !a.json {
		note("lull: that is only the end of the reply")
	}
	if e.Reply.Note != "" {
		return api.Errorf(api.CodeRefused, "%s", e.Reply.Note).WithHint("%s", look)
	}
	return nil
}

func describeMessage(m api.Message) string {
	return strings.TrimSuffix(fmt.Sprintf("message %d to %s is %s: %s", m.ID, m.Session, m.State, m.Note), ": ")
}

func (a *app) conversationCommand() *cobra.Command {
	var follow bool
	cmd := a.command("conversation NAME", "Print a sandbox's messages and replies", func(ctx context.Context, args []string) error {
		if follow {
			return a.followConversation(ctx, a.host(), args[0])
		}
		messages, err := a.look().Conversation(ctx, args[0], 0)
		switch {
		case err != nil:
			return err
		case a.json:
			return printJSON(messages)
		case len(messages) == 0:
			note("%s has no messages; to send one: lull send %[1]s TEXT", args[0])
		}
		for _, m := range messages {
			err = errors.Join(err, printMessage(m))
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the sandbox is deleted; with --json, an object a line")
	return cmd
}

func (a *app) followConversation(ctx context.Context, c *client.Client, name string) error {
	changes, err := c.FollowConversation(ctx, name, 0)
	if err != nil {
		return err
	}
	defer func() { _ = changes.Close() }()
	for last := int64(0); err == nil; {
		var m api.Message
		switch m, err = changes.Next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case a.json:
			err = json.NewEncoder(os.Stdout).Encode(m)
		case m.ID > last:
			last, err = m.ID, printMessage(m)
		case m.Note != "":
			note("%s", describeMessage(m))
		}
	}
	return err
}

// printMessage indents the text, so that none can pass for a heading.
func printMessage(m api.Message) error {
	who := m.Session
	switch m.Source {
	case api.SourceSent:
		who = m.Actor + " to " + m.Session
	case api.SourceTyped:
		who = "typed into " + m.Session
	}
	var remarks []string
	if m.State != "" && m.State != api.MessageAnswered {
		remarks = append(remarks, string(m.State))
	}
	if m.Note != "" {
		remarks = append(remarks, m.Note)
	}
	if m.Cut {
		remarks = append(remarks, "only the end")
	}
	if len(remarks) > 0 {
		who += " (" + strings.Join(remarks, ": ") + ")"
	}
	text := fmt.Sprintf("%d  %s  %s\n", m.ID, m.Time.Local().Format("2006-01-02 15:04:05"), who)
	for line := range strings.Lines(m.Text) {
		text += strings.TrimRight("    "+line, " \n") + "\n"
	}
	_, err := fmt.Println(plain(text))
	return err
}
