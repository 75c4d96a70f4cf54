package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"lull/internal/link"
	"lull/internal/transcript"
)

const (
	tellerSocket = "@lull-tell"
	tellPatience = 5 * time.Second
)

// telling is what link.Teller passes to PID 1.
type telling struct {
	PID        int
	Kind, Text string
}

// tell is link.Teller's main function. It returns once PID 1 has heard, so that the words come
// before the status that the agent reports next.
func tell(args []string) error {
	if len(args) < 2 {
		return errors.New("give the agent's process id, and what is told")
	}
	told := telling{Kind: args[1]}
	told.PID, _ = strconv.Atoi(args[0])
	if len(args) > 2 {
		var fields map[string]any
		if err := json.NewDecoder(os.Stdin).Decode(&fields); err != nil || len(args) > 3 && fields[args[3]] != nil {
			return err
		}
		text, _ := fields[args[2]].(string)
		// What is over the limit shows PID 1 that there was more.
		told.Text = transcript.Tail(text, link.MaxNoteText+8)
	}
	conn, err := callOn(tellerSocket)
	if err == nil {
		err = json.NewEncoder(conn).Encode(told)
	}
	if err == nil {
		_, err = io.ReadAll(conn)
	}
	return err
}

func (t *processTable) serveTellers(listener *os.File) {
	for {
		conn, err := nextCaller(listener)
		if err != nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(tellPatience))
		var told telling
		if json.NewDecoder(io.LimitReader(conn, 7*link.MaxNoteText)).Decode(&told) == nil {
			t.hear(told)
		}
		_ = conn.Close()
	}
}

// hear passes words to the session whose terminal the agent reads. An agent that a script or
// another agent runs has the same hooks, but reads none.
func (t *processTable) hear(told telling) {
	input, _ := os.Readlink(fmt.Sprint("/proc/", told.PID, "/fd/0"))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byID {
		if s := p.session; s != nil && s.talk.alive {
			if terminal, err := replicaOf(s.io.input); err == nil && terminal == input {
				s.hear(told.Kind, told.Text)
			}
		}
	}
}
