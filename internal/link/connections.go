package link

import (
	"context"
	"net/netip"
)

// Connection is one of the guest's TCP connections that leave its loopback.
type Connection struct {
	Local  netip.AddrPort `json:"local"`
	Remote netip.AddrPort `json:"remote"`
}

// Connections lists them. The guest sends KindBegun, and then the list as a value.
func (s *Session) Connections(ctx context.Context) (all []Connection, err error) {
	st, err := s.begin(ctx, Request{Connections: &struct{}{}})
	if err != nil {
		return nil, err
	}
	defer st.Close()
	defer context.AfterFunc(ctx, st.Close)()
	m, err := st.Recv()
	if err == nil {
		err = st.RecvValue(m, &all, 1<<20)
	}
	return all, err
}
