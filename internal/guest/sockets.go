package guest

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// tcpState is the kernel's number for the state of a TCP socket.
type tcpState uint8

const (
	tcpEstablished tcpState = 0x01
	tcpFinWait1    tcpState = 0x04
	tcpFinWait2    tcpState = 0x05
	tcpCloseWait   tcpState = 0x08
	tcpListening   tcpState = 0x0a
)

// synchronized reports whether a socket in this state has a peer that a program may wait on.
func (s tcpState) synchronized() bool {
	return s == tcpEstablished || s == tcpFinWait1 || s == tcpFinWait2 || s == tcpCloseWait
}

// tcpSocket is a line of /proc/net/tcp or tcp6. An IPv4 address in the second stays mapped.
type tcpSocket struct {
	local, remote netip.AddrPort
	state         tcpState
}

// tcpSockets lists the guest's TCP sockets, those of IPv4 first.
func tcpSockets() (all []tcpSocket) {
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		// A kernel without IPv6 lacks the second.
		table, _ := os.ReadFile(file)
		all = append(all, parseSockets(string(table))...)
	}
	return all
}

// parseSockets skips the heading, and any other line that is not a socket's.
func parseSockets(table string) (all []tcpSocket) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		local, remote := parseEndpoint(fields[1]), parseEndpoint(fields[2])
		if state, err := strconv.ParseUint(fields[3], 16, 8); err == nil && local.IsValid() && remote.IsValid() {
			all = append(all, tcpSocket{local, remote, tcpState(state)})
		}
	}
	return all
}

// parseEndpoint reads ADDRESS:PORT in hex, where each four bytes of the address are
// printed as a number in the machine's byte order. It gives the zero value for anything else.
func parseEndpoint(text string) netip.AddrPort {
	addrText, portText, _ := strings.Cut(text, ":")
	raw, addrErr := hex.DecodeString(addrText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if addrErr != nil || portErr != nil || len(raw) != 4 && len(raw) != 16 {
		return netip.AddrPort{}
	}
	for word := raw; len(word) > 0; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr, uint16(port))
}
