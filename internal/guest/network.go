package guest

import (
	"errors"
	"os"

	"lull/internal/link"
)

// useResolver is done once for each boot. An image's own file, or its link, names a server
// that is not there.
func useResolver(address string) error {
	const file = "/etc/resolv.conf"
	text := "# Set by Lull at each start.\nnameserver " + address + "\n"
	if old, _ := readSmallFile(file); address == "" || string(old) == text {
		return nil
	} else if err := replaceFile(file, []byte(text), 0o644); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return putFile(file, []byte(text))
}

func sendConnections(st *link.Stream) error {
	var all []link.Connection
	for _, socket := range tcpSockets() {
		if socket.state.synchronized() && !socket.remote.Addr().Unmap().IsLoopback() {
			all = append(all, link.Connection{Local: socket.local, Remote: socket.remote})
		}
	}
	return errors.Join(st.Send(link.KindBegun, nil), st.SendValue(all))
}
