package store

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestAConversationKeepsItsNewestAndItsOpenMessages(t *testing.T) {
	s := Must(Open(filepath.Join(t.TempDir(), "lull.db")))
	defer func() { OK(t, s.Close()) }()
	var last int64
	put := func(sandbox string, n int, message api.Message) {
		var all []Message
		for range n {
			last++
			message.ID = last
			all = append(all, Message{Message: message, Key: fmt.Sprint(last)})
		}
		OK(t, s.PutMessages(sandbox, all...))
	}
	for _, id := range []string{"a", "b"} {
		OK(t, s.Add(Sandbox{ID: id, Name: id, State: api.Stopped}, api.Transition{}))
		put(id, 1, api.Message{State: map[string]api.MessageState{"a": api.MessageQueued}[id]})
	}
	put("a", maxMessages+5, api.Message{Text: "short"})
	Equal(t, len(Must(s.Messages("a", 0))), maxMessages+1)
	put("a", 5, api.Message{Text: strings.Repeat("x", maxMessageBytes/4)})
	Equal(t, len(Must(s.Messages("a", 0))), 4+1)
	Equal(t, Must(s.OpenMessages("a"))[0].ID, 1)
	Equal(t, Must(s.LastMessage("a")).ID, last)

	OK(t, s.Drop([]string{"a"}))
	Equal(t, len(Must(s.Messages("a", 0))), 0)
	Equal(t, Must(s.MessageByKey("b", "2")).ID, 2)
}
