package guest

import (
	"time"

	"lull/internal/link"
)

const (
	// backlogKept is the least output that is kept for a host that is away. It is more
	// than the link can have in transit, so a host's death alone loses none.
	backlogKept = 1 << 20
	// A process waits for the host once it is backlogLead ahead, but never for longer
	// than hostPatience: nothing tells a guest that its host has died.
	backlogLead  = 256 << 10
	hostPatience = 2 * time.Second
)

// backlog is the end of a process's log. It is guarded by its table's lock.
type backlog struct {
	data      []byte
	end, sent int64 // offsets in the whole log
	// unheard is set while the host takes nothing.
	unheard bool
	taken   flag
}

func newBacklog(offset int64) *backlog { return &backlog{end: offset, sent: offset, taken: newFlag()} }

func (t *processTable) appendLog(b *backlog, data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(b.data)+len(data) > 2*backlogKept {
		b.data = b.data[:copy(b.data, b.data[len(b.data)-backlogKept:])]
	}
	b.data, b.end = append(b.data, data...), b.end+int64(len(data))
	t.news()
	for b.end-b.sent > backlogLead && !b.unheard {
		sent := b.sent
		t.mu.Unlock()
		late := false
		select {
		case <-b.taken:
		case <-time.After(hostPatience):
			late = true
		}
		t.mu.Lock()
		b.unheard = late && b.sent == sent
	}
}

// take appends to buf the next chunk to send, if there is one.
func (b *backlog) take(id string, buf []byte) []byte {
	if b.sent >= b.end {
		return buf
	}
	unsent := b.data[len(b.data)-int(min(b.end-b.sent, int64(len(b.data)))):]
	chunk := link.LogChunk{ID: id, Offset: b.end - int64(len(unsent)), Data: unsent[:min(len(unsent), link.MaxLogChunk)]}
	b.sent, b.unheard = chunk.Offset+int64(len(chunk.Data)), false
	b.taken.raise()
	return chunk.Append(buf)
}
