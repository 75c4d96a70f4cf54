package guest

import (
	"encoding/json"
	"maps"

	"lull/internal/link"
)

// follower is a host's Follow call. Its fields are guarded by the table's lock.
type follower struct {
	table  *processTable
	stream *link.Stream
	wake   flag
	told   map[string]link.Status
	// sync is the latest order to sync that has not been answered.
	sync link.Order
	// opens holds those who wait for the host's answer, by serial.
	opens      map[uint64]chan string
	unsent     []link.Open
	lastSerial uint64
}

// follow reports to the host until the stream ends.
func (t *processTable) follow(st *link.Stream, req *link.Follow) {
	f := &follower{table: t, stream: st, wake: newFlag(), told: map[string]link.Status{}, opens: map[uint64]chan string{}}
	t.mu.Lock()
	if t.follower != nil {
		t.follower.stream.Close()
	}
	t.follower = f
	for id, p := range t.byID {
		if p.log != nil {
			p.log.sent = min(req.LogOffsets[id], p.log.end)
		} else {
			// The last host may have died before it kept the screen.
			p.status.Changed = true
		}
	}
	t.mu.Unlock()
	go f.readOrders()
	for f.report() == nil {
		select {
		case <-f.wake:
		case <-st.Done():
			return
		}
	}
}

func (f *follower) readOrders() {
	for {
		var order link.Order
		select {
		case <-f.stream.Done():
			return
		case m := <-f.stream.Notices():
			_ = json.Unmarshal(m.Data, &order)
		}
		f.table.mu.Lock()
		if order.Sync != 0 {
			f.sync = link.Order{Sync: max(order.Sync, f.sync.Sync), Screens: order.Screens || f.sync.Screens}
			f.wake.raise()
		}
		if o := order.Opened; o != nil && f.opens[o.Serial] != nil {
			f.opens[o.Serial] <- o.Refusal
			delete(f.opens, o.Serial)
		}
		f.table.mu.Unlock()
	}
}

// report sends all that was true when it was called.
func (f *follower) report() error {
	t := f.table
	var reports []link.Report
	logEnds := map[*process]int64{}

	t.mu.Lock()
	last := link.Report{Synced: f.sync.Sync}
	for id, p := range t.byID {
		if p.log != nil {
			logEnds[p] = p.log.end
		} else if p.status.Changed && (f.sync.Screens || p.status.Phase == link.Exited) {
			reports = append(reports, link.Report{Screen: p.session.capture()})
		}
		if p.status.Phase != "" && p.status != f.told[id] {
			last.Statuses, f.told[id] = append(last.Statuses, p.status), p.status
		}
	}
	maps.DeleteFunc(f.told, func(id string, _ link.Status) bool { return t.byID[id] == nil })
	for _, open := range f.unsent {
		reports = append(reports, link.Report{Open: &open})
	}
	f.sync, f.unsent = link.Order{}, nil
	t.mu.Unlock()

	if err := f.sendLogs(logEnds); err != nil {
		return err
	}
	if last.Synced != 0 || len(last.Statuses) > 0 {
		reports = append(reports, last)
	}
	for _, report := range reports {
		if err := f.stream.SendValue(report); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) sendLogs(ends map[*process]int64) error {
	buf := buffers.Get().(*[link.MaxMessage]byte)
	defer buffers.Put(buf)
	for p, end := range ends {
		for {
			var chunk []byte
			f.table.mu.Lock()
			if f.table.follower == f && p.log.sent < end {
				chunk = p.log.take(p.spec.ID, buf[:0])
			}
			f.table.mu.Unlock()
			if chunk == nil {
				break
			}
			if err := f.stream.Send(link.KindLog, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}
