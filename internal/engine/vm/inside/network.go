package inside

import (
	"encoding/binary"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
)

const card = "eth0"

// setUpNetwork gives the card its address and its one neighbour, which answers no ARP.
func setUpNetwork(n *wire.Network) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	setting := func(name string, call uint, fill func(*unix.Ifreq)) func() error {
		return func() error {
			request, _ := unix.NewIfreq(name)
			fill(request)
			return unix.IoctlIfreq(socket, call, request)
		}
	}
	adding := func(call uintptr, entry unsafe.Pointer) func() error {
		return func() error {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), call, uintptr(entry)); errno != 0 {
				return errno
			}
			return nil
		}
	}
	up := func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) }
	mask := binary.BigEndian.AppendUint32(nil, math.MaxUint32<<(32-n.Address.Bits()))
	anywhere, gateway := unix.RawSockaddrInet4{Family: unix.AF_INET}, unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: n.Gateway.As4()}
	throughGateway := func(destination, mask unix.RawSockaddrInet4) func() error {
		return adding(unix.SIOCADDRT, unsafe.Pointer(&routeEntry{destination: destination, mask: mask, gateway: gateway, flags: unix.RTF_UP | unix.RTF_GATEWAY}))
	}
	neighbour := &arpRequest{address: gateway, family: unix.ARPHRD_ETHER, flags: arpComplete | arpPermanent}
	copy(neighbour.hardware[:], n.GatewayMAC)
	copy(neighbour.device[:], card)
	return os.NewSyscallError("set up the network", inTurn(
		setting("lo", unix.SIOCSIFFLAGS, up),
		setting(card, unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr(n.Address.Addr().AsSlice()) }),
		setting(card, unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { _ = r.SetInet4Addr(mask) }),
		setting(card, unix.SIOCSIFFLAGS, up),
		adding(unix.SIOCSARP, unsafe.Pointer(neighbour)),
		throughGateway(anywhere, anywhere),
		// The host has an address in the subnet too. This route goes ahead of the card's own.
		throughGateway(unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: n.Address.Masked().Addr().As4()}, unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte(mask)}),
		// Only the card goes without IPv6.
		writing("/proc/sys/net/ipv6/conf/default/disable_ipv6", "0"),
	))
}

// arpRequest is the kernel's struct arpreq.
type arpRequest struct {
	address  unix.RawSockaddrInet4
	family   uint16
	hardware [14]byte
	flags    int32
	_        unix.RawSockaddrInet4
	device   [unix.IFNAMSIZ]byte
}

const (
	arpComplete  = 2
	arpPermanent = 4
)

// routeEntry is the kernel's struct rtentry.
type routeEntry struct {
	_                          uintptr
	destination, gateway, mask unix.RawSockaddrInet4
	flags                      uint16
	_                          [62]byte
}
