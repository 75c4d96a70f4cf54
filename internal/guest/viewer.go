package guest

import (
	"encoding/json"
	"errors"
	"time"

	"lull/internal/link"
	"lull/internal/screen"
)

const (
	// maxPending is how far a viewer may fall behind before it skips to the screen as it
	// then is. So a program never waits for a viewer.
	maxPending = 512 << 10
	// A viewer that is behind gets a picture each frame, until a frame passes with
	// less output than calm. So does one whose size is not the screen's.
	frame      = 20 * time.Millisecond
	calm       = 64 << 10
	maxViewers = 32
)

// viewer is one Attach. It is guarded by its table's lock.
type viewer struct {
	session  *session
	size     link.Size
	readOnly bool
	wake     flag
	pending  []byte
	// behind is set while it gets no output. It has seen the scrollback up to line since.
	behind bool
	since  uint64
	fed    uint64 // the session's count, when the viewer last took its turn
}

func (v *viewer) fits() bool { return v.size == v.session.size() }

// offer takes output that began when scrolled lines had left the screen.
func (v *viewer) offer(output []byte, scrolled uint64) {
	if len(v.pending) > maxPending {
		v.fallBehind(scrolled)
	}
	if !v.behind {
		v.pending = append(v.pending, output...)
	}
	v.wake.raise()
}

func (v *viewer) fallBehind(scrolled uint64) {
	if !v.behind || scrolled < v.since {
		v.behind, v.since = true, scrolled
	}
	v.wake.raise()
}

// catchUp brings a viewer that is behind up to date.
func (v *viewer) catchUp() {
	s := v.session.screen
	if v.fits() {
		v.pending, v.behind = s.Redraw(v.pending, v.since), false
	} else {
		v.pending = s.Picture(v.pending, int(v.size.Cols), int(v.size.Rows))
	}
}

// next trades buf for what the viewer is to be sent. After a picture it should rest.
func (v *viewer) next(buf []byte, last bool) (output []byte, rest bool) {
	s := v.session
	flooded := s.fed-v.fed > calm && !last
	switch v.fed = s.fed; {
	case v.behind && flooded:
		v.pending = s.screen.Picture(v.pending, int(v.size.Cols), int(v.size.Rows))
		v.wake.raise()
	case v.behind:
		v.catchUp()
	}
	output, v.pending = v.pending, buf[:0]
	return output, v.behind
}

// attach serves a viewer until it leaves or the session ends.
func (t *processTable) attach(st *link.Stream, req *link.Attach) (*link.Exit, error) {
	p := t.find(req.ID)
	if p == nil || p.session == nil {
		return nil, errors.New("the session has gone")
	}
	s := p.session
	v, err := s.join(req)
	if err != nil {
		return nil, err
	}
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		v.listen(st)
	}()
	defer func() {
		unlock := s.lock()
		s.removeViewer(v)
		unlock()
		// Keys that came just before the viewer left still count.
		if st.Abandoned() {
			<-heard
		}
	}()
	var buf []byte
	for {
		unlock := s.lock()
		status, rest := p.status, false
		ended := status.Phase != link.Running && status.Phase != link.Restarting
		buf, rest = v.next(buf, ended)
		unlock()
		if len(buf) > 0 {
			if err := st.Send(link.KindStdout, buf); err != nil {
				return nil, err
			}
		}
		if ended {
			return status.Exit, nil
		}
		if rest {
			time.Sleep(frame)
		}
		select {
		case <-v.wake:
		case <-st.Done():
			return nil, errors.New("the viewer left")
		}
	}
}

func (s *session) join(req *link.Attach) (*viewer, error) {
	defer s.lock()()
	if len(s.viewers) >= maxViewers {
		return nil, errors.New("the session has 32 viewers, which is the most that it takes")
	}
	var v *viewer
	switch {
	case req.Claim && s.awaited != nil:
		v, s.awaited = s.awaited, nil
	case req.NoScrollback:
		v = s.addViewer(req.Size, s.screen.Scrolled())
	default:
		v = s.addViewer(req.Size, 0)
	}
	if v.readOnly = req.ReadOnly; !v.readOnly {
		v.pending = append(v.pending, screen.ColorQuery...)
	}
	s.fit(v)
	return v, nil
}

func (v *viewer) listen(st *link.Stream) {
	s := v.session
	for {
		m, err := st.Recv()
		if err != nil {
			return
		}
		if m.Kind == link.KindStdin {
			if !v.readOnly {
				s.typed(v, m.Data)
			}
			continue
		}
		unlock := s.lock()
		if m.Kind == link.KindResize && json.Unmarshal(m.Data, &v.size) == nil {
			s.fit(v)
		}
		v.fallBehind(s.screen.Scrolled())
		unlock()
	}
}
