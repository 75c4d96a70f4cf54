package gateway

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"lull/api"
	"lull/internal/ether"
	"lull/internal/policy"
)

// A name that the guest looks up gets an address of its own, which stands for it. So the
// gateway knows which name each connection is for, in any protocol, and resolves it itself.
var (
	standIns    = netip.MustParsePrefix("198.19.0.0/16")
	hostAddress = ether.Guest.Next()
)

func isOurs(addr netip.Addr) bool { return standIns.Contains(addr) || ether.Subnet.Contains(addr) }

// maxNames is how many of the latest names keep their addresses.
const maxNames = 8192

// names is one sandbox's table. It is kept in a file, with a line of "SERIAL NAME" for each,
// since programs remember addresses through a restart of the host.
type names struct {
	file string

	mu       sync.Mutex
	serials  map[string]int
	byNumber map[uint16]string
	last     int
	lines    int
}

func newNames(dir string) *names { return &names{file: filepath.Join(dir, "names")} }

// numberOf leaves out the addresses that end in 0 or 255, which some programs refuse.
func numberOf(serial int) uint16 { return uint16(serial/254)<<8 | uint16(serial%254+1) }

func (t *names) load() {
	if t.serials != nil {
		return
	}
	t.serials, t.byNumber, t.last = map[string]int{}, map[uint16]string{}, -1
	data, _ := os.ReadFile(t.file)
	for line := range strings.Lines(string(data)) {
		line, whole := strings.CutSuffix(line, "\n")
		number, name, _ := strings.Cut(line, " ")
		if serial, err := strconv.Atoi(number); whole && err == nil && serial > t.last && policy.ValidName(name) {
			t.put(serial, name)
		}
		if t.lines++; !whole {
			// The next name rewrites the file.
			t.lines = 2 * maxNames
		}
	}
}

func (t *names) put(serial int, name string) {
	if serial >= maxNames {
		oldest := numberOf(serial - maxNames)
		delete(t.serials, t.byNumber[oldest])
		delete(t.byNumber, oldest)
	}
	t.serials[name], t.byNumber[numberOf(serial)], t.last = serial, name, serial
}

// at returns the name that an address stands for, if any.
func (t *names) at(addr netip.Addr) string {
	if addr == hostAddress {
		return api.HostName
	} else if !standIns.Contains(addr) {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load()
	return t.byNumber[uint16(addr.As4()[2])<<8|uint16(addr.As4()[3])]
}

// addressOf returns the address that stands for a valid name.
func (t *names) addressOf(name string) netip.Addr {
	if name == api.HostName {
		return hostAddress
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load()
	if _, known := t.serials[name]; !known {
		t.put(t.last+1, name)
		// Without the file, a program must look the name up again after a restart of the host.
		_ = t.save()
	}
	addr, number := standIns.Addr().As4(), numberOf(t.serials[name])
	addr[2], addr[3] = byte(number>>8), byte(number)
	return netip.AddrFrom4(addr)
}

// save adds the newest name to the file, or writes all anew once it has grown.
func (t *names) save() error {
	first, flags := t.last, os.O_APPEND
	if t.lines++; t.lines > 2*maxNames {
		first, flags, t.lines = max(0, t.last-maxNames+1), os.O_TRUNC, maxNames
	}
	var text []byte
	for serial := first; serial <= t.last; serial++ {
		text = fmt.Appendln(text, serial, t.byNumber[numberOf(serial)])
	}
	if err := os.MkdirAll(filepath.Dir(t.file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(t.file, os.O_WRONLY|os.O_CREATE|flags, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = f.Write(text)
	return err
}

func (t *names) has(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load()
	_, known := t.serials[name]
	return known
}
