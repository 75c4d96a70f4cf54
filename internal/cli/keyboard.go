package cli

import (
	"os"
	"regexp"
	"runtime"
	"sync"
	"time"

	"lull/internal/screen"
)

const (
	// holdFor is how long one Ctrl-] waits for a second before the program gets it.
	holdFor = time.Second
	// answerWait is how long a terminal has to answer a question.
	answerWait = 300 * time.Millisecond
)

// keyboard reads the user's terminal for a session.
type keyboard struct {
	// keys holds input that is not yet sent, so that a program that reads none cannot
	// stop the user from detaching. A nil ends it.
	keys chan []byte
	// answered is closed when the terminal answers settle's question.
	answered chan struct{}

	mu     sync.Mutex
	detach screen.DetachKeys
	// over is set once input is no longer the session's. It then goes to late.
	over bool
	late []byte
}

func newKeyboard() *keyboard {
	return &keyboard{keys: make(chan []byte, 1024), answered: make(chan struct{})}
}

// read calls detached when the user asks to leave. For a watcher, Ctrl-C does that too.
func (k *keyboard) read(watcher bool, detached func()) {
	release := time.AfterFunc(holdFor, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.send(k.detach.Flush(nil))
	})
	release.Stop()
	for buf, done := make([]byte, 16<<10), false; !done; {
		n, err := os.Stdin.Read(buf)
		k.mu.Lock()
		if done = err != nil; k.over {
			k.late = append(k.late[max(0, len(k.late)-256):], buf[:n]...)
			done = done || regexp.MustCompile(`\x1b\[\?[0-9;]*c`).Match(k.late)
		} else {
			const ctrlC = "\x03"
			input, leave := k.detach.Filter(nil, buf[:n])
			k.send(input)
			if release.Stop(); leave || done || watcher && string(input) == ctrlC {
				detached()
				k.over = true
				k.keys <- nil
			} else if k.detach.Holding() {
				release.Reset(holdFor)
			}
		}
		k.mu.Unlock()
		// The key is sent from this thread, which is awake, before the next read holds it.
		runtime.Gosched()
	}
	close(k.answered)
}

func (k *keyboard) send(input []byte) {
	if len(input) > 0 && !k.over {
		k.keys <- input
	}
}

// settle swallows what the terminal has yet to send for the session, such as an answer or
// the release of a key, which would otherwise be typed into the user's shell. A terminal
// answers in order, so ask puts a last question and this waits for its answer.
func (k *keyboard) settle(ask func(string)) {
	go func() {
		for range k.keys {
		}
	}()
	k.mu.Lock()
	k.over = true
	k.mu.Unlock()
	ask("\x1b[c")
	select {
	case <-k.answered:
	case <-time.After(answerWait):
	}
}
