package watch

// Freeze notes that the guest has stopped.
func (w *Watcher) Freeze() { w.frozen = true }

// Thaw notes that the guest runs, and has it told what it missed. It does not wait.
func (w *Watcher) Thaw() {
	if w.settled {
		go func() {
			w.Turn.Lock()
			defer w.Turn.Unlock()
			// A guest that has settled again has been told.
			if !w.settled {
				w.forward()
			}
		}()
	}
	w.frozen, w.settled = false, false
	w.thawed.Broadcast()
}

// settle lists the watched files before its last delivery, so that an edit that races
// it is in the events, or differs from the listings, or both.
func (w *Watcher) settle() {
	w.forward()
	w.mu.Lock()
	for x, now := range w.survey(false) {
		x.Seen = now
	}
	events := w.read()
	w.listed = true
	w.mu.Unlock()
	w.Deliver(events)
	w.settled = true
}

func (w *Watcher) forgetListings() {
	for _, x := range w.byID {
		x.Seen = nil
	}
	w.listed = false
}

// Save must come before the frozen guest's kernel is saved. It returns what Restore
// needs, which is nothing if nothing is watched.
func (w *Watcher) Save() []byte {
	w.settle()
	w.mu.Lock()
	defer w.mu.Unlock()
	return encode(w.byID)
}

// Restore takes what Save returned, before the first Thaw. The work is left until
// the guest runs.
func (w *Watcher) Restore(saved []byte) { w.saved, w.settled = saved, len(saved) > 0 }

// resume takes up the saved watches, if that is still to do.
func (w *Watcher) resume() {
	if len(w.saved) == 0 {
		return
	}
	watches, err := decode(w.saved)
	if w.saved = nil; err != nil {
		w.pending = append(w.pending, overflow)
	}
	for _, x := range watches {
		w.byID[x.ID], w.lastID = x, max(w.lastID, x.ID)
	}
	w.pending = append(w.pending, w.catchUp()...)
	w.forgetListings()
}
