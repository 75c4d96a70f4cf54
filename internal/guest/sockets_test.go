package guest

import (
	"fmt"
	"net/netip"
	"testing"

	. "lull/internal/testkit"
)

const socketTable = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 31 1
   1: 0F02000A:C350 0202000A:01BB 01 00000000:00000000 00:00000000 00000000     0        0 32 1
   2: 00000000000000000000000001000000:0016 0000000000000000FFFF00000100007F:D431 06 00000000:00000000
   3: 0100007F00:1F90 00000000:0000 0A
   4: 0100007F:11F90 00000000:0000 0A
`

func TestParseSockets(t *testing.T) {
	var got string
	for _, s := range parseSockets(socketTable) {
		got += fmt.Sprintln(s.local, s.remote, s.state == tcpListening, s.state == tcpEstablished)
	}
	Equal(t, got, "127.0.0.1:8080 0.0.0.0:0 true false\n10.0.2.15:50000 10.0.2.2:443 false true\n[::1]:22 [::ffff:127.0.0.1]:54321 false false\n")
}

func FuzzParseSockets(f *testing.F) {
	f.Add(socketTable)
	f.Fuzz(func(t *testing.T, table string) {
		for _, s := range parseSockets(table) {
			Equal(t, s.local.IsValid() && s.remote.IsValid(), true)
		}
	})
}

const hostsFile = "10.0.0.1 db cache # web\n#10.0.0.2 web\n::2\tweb\nnonsense web\n10.0.0.3 other web\n::2 web\n10.0.0.4"

func TestAddressesIn(t *testing.T) {
	Equal(t, fmt.Sprint(addressesIn(hostsFile, func(name string) bool { return name == "web" })), "[::2 10.0.0.3]")
}

func FuzzAddressesIn(f *testing.F) {
	f.Add(hostsFile)
	f.Fuzz(func(t *testing.T, hosts string) {
		seen := map[netip.Addr]bool{}
		for _, addr := range addressesIn(hosts, func(string) bool { return true }) {
			Equal(t, addr.IsValid() && !seen[addr], true)
			seen[addr] = true
		}
	})
}
