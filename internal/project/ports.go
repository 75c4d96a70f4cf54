package project

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"lull/api"
)

const loopback = "127.0.0.1"

// ParsePort reads [[ADDR:]PORT:]GUEST.
func ParsePort(text string) (req api.PortRequest, err error) {
	rest, guest, hasHost := cutLast(strings.TrimSuffix(strings.ToLower(text), "/tcp"))
	if req.GuestPort, err = strconv.Atoi(guest); err == nil && hasHost {
		address, port, _ := cutLast(rest)
		req.Address, req.HostPort = strings.Trim(address, "[]"), new(int)
		*req.HostPort, err = strconv.Atoi(port)
	}
	if err != nil {
		return req, api.Errorf(api.CodeInvalid, "%.60q is not a TCP port, or [[ADDR:]PORT:]GUEST", text).WithHint("write 3000, 8080:3000 or 0.0.0.0:8080:3000")
	}
	return req, nil
}

// cutLast cuts at the last colon. If there is none, all is after it.
func cutLast(text string) (before, after string, found bool) {
	i := strings.LastIndexByte(text, ':')
	return text[:max(i, 0)], text[i+1:], i >= 0
}

// cleanPort gives each port one spelling: GUEST, or ADDR:PORT:GUEST.
func cleanPort(text string) (string, error) {
	req, err := ParsePort(text)
	if err != nil {
		return "", err
	}
	p := listenerOf(req)
	addr, err := netip.ParseAddr(p.Address)
	switch {
	case p.GuestPort < 1 || p.GuestPort > 65535 || p.HostPort < 0 || p.HostPort > 65535:
		return "", errors.New("a port is from 1 to 65535")
	case err != nil || addr.Zone() != "":
		return "", fmt.Errorf("%.60q is not an address of the host", req.Address)
	case req.HostPort == nil:
		return strconv.Itoa(p.GuestPort), nil
	}
	p.Address = addr.Unmap().String()
	return portText(p), nil
}

func portText(p api.Port) string {
	return fmt.Sprint(net.JoinHostPort(p.Address, strconv.Itoa(p.HostPort)), ":", p.GuestPort)
}

// listenerOf has a HostPort of 0 if any will do.
func listenerOf(req api.PortRequest) api.Port {
	if req.Address == "localhost" {
		req.Address = ""
	}
	return api.Port{Address: cmp.Or(req.Address, loopback), HostPort: *cmp.Or(req.HostPort, new(0)), GuestPort: req.GuestPort}
}

// portOf takes a clean port.
func portOf(text string) api.Port {
	req, _ := ParsePort(text)
	return listenerOf(req)
}

// serves reports whether the port had is one that wanted asks for.
func serves(had, wanted string) bool {
	h, w := portOf(had), portOf(wanted)
	w.HostPort = cmp.Or(w.HostPort, h.HostPort)
	return h == w
}

func isLoopback(port string) bool {
	addr, _ := netip.ParseAddr(portOf(port).Address)
	return addr.IsLoopback()
}
