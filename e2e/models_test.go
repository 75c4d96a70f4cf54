package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "lull/internal/testkit"
)

// model is a mock of Anthropic's Messages API and OpenAI's Responses API. To a prompt with
// "do task-WORD" it has the agent's shell write WORD.txt, and then says "finished-WORD". It refuses
// task-refused, and never answers task-endless.
type model struct {
	mu      sync.Mutex
	turns   []string // each request's host, path, headers and body
	stalled atomic.Int32
}

type object = map[string]any

var taskWord = regexp.MustCompile(`do task-([a-z]+)`)

// heard returns the last request that was about a task.
func (m *model) heard(word string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, turn := range slices.Backward(m.turns) {
		if strings.Contains(turn, "call_"+word) {
			return turn
		}
	}
	return ""
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	answer := map[string]func(send func(string, object), text, call, command string){"messages": answerMessages, "responses": answerResponses}[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]
	if answer == nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	m.mu.Lock()
	m.turns = append(m.turns, fmt.Sprint(r.Host, r.URL.Path, " ", r.Header, string(body)))
	m.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(kind string, event object) {
		event["type"] = kind
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, Must(json.Marshal(event)))
	}
	// An agent also asks for titles and the like, and offers no shell then.
	tasks, shell := taskWord.FindAllSubmatch(body, -1), regexp.MustCompile(`"name":"([Bb]ash|exec)"`).FindSubmatch(body)
	if tasks == nil || shell == nil {
		answer(send, "nothing to do", "", "")
	} else if word := string(tasks[len(tasks)-1][1]); word == "refused" {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"type": "error", "error": {"type": "invalid_request_error", "message": "the mock says no"}}`)
	} else if word == "endless" {
		m.stalled.Add(1)
		<-r.Context().Done()
	} else if strings.Contains(string(body), "call_"+word) {
		answer(send, "finished-"+word, "", "")
	} else {
		answer(send, string(shell[1]), "call_"+word, fmt.Sprintf("echo %s $(id -u) >%[1]s.txt", word))
	}
}

// answerMessages says text or, if there is a call, runs command with the tool that text names.
func answerMessages(send func(string, object), text, call, command string) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": text}, "end_turn"
	if call != "" {
		block, stop = object{"type": "tool_use", "id": call, "name": text, "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": string(Must(json.Marshal(object{"command": command})))}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	send("message_start", object{"message": object{"id": "msg_" + text + call, "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage}})
	send("content_block_start", object{"index": 0, "content_block": block})
	send("content_block_delta", object{"index": 0, "delta": delta})
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	send("message_stop", object{})
}

func answerResponses(send func(string, object), text, call, command string) {
	item := object{"type": "message", "id": "msg_1", "role": "assistant", "content": []any{object{"type": "output_text", "text": text}}}
	if call != "" {
		// Codex takes its tool calls as JavaScript.
		item = object{"type": "custom_tool_call", "call_id": call, "name": text, "input": fmt.Sprintf("await tools.exec_command({cmd: %q})", command)}
	}
	send("response.created", object{"response": object{"id": "resp_1"}})
	send("response.output_item.done", object{"output_index": 0, "item": item})
	send("response.completed", object{"response": object{"id": "resp_1"}})
}
