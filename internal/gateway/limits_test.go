package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	dns "golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/buffer"

	"lull/api"
	. "lull/internal/testkit"
)

func (g *guest) connectUntilRefused() (conns []net.Conn) {
	for {
		conn, err := g.dial("tcp", site+":7")
		if err != nil {
			return conns
		}
		conns = append(conns, conn)
	}
}

func TestOneGuestCannotTakeEveryConnection(t *testing.T) {
	i := newInternet(t)
	i.serve(site+":7", echo)
	i.gateway.spare.Store(maxConnections + 5)
	greedy, other := i.newGuest(api.NetworkOpen), i.newGuest(api.NetworkOpen)
	held := greedy.connectUntilRefused()
	Equal(t, len(held), maxConnections)
	greedy.logged("over the limit of 1024 connections")
	assuredOnes := other.connectUntilRefused()
	Equal(t, len(assuredOnes), assured)
	roundTrip(t, assuredOnes[0], "hello")
	for _, conn := range append(held, assuredOnes...) {
		OK(t, conn.Close())
	}
	eventually(t, "all is given back", func() bool { return i.gateway.spare.Load() == maxConnections+5 })
}

func question(name string) []byte {
	return Must((&dns.Message{Questions: []dns.Question{{Name: dns.MustNewName(name + "."), Type: dns.TypeA, Class: dns.ClassINET}}}).Pack())
}

func TestOneGuestCannotFloodTheResolverOrTheLog(t *testing.T) {
	i := newInternet(t)
	i.name("a.test", site)
	greedy, other := i.newGuest(api.NetworkOpen), i.newGuest(api.NetworkOpen)
	const sent = 20000
	conn, codes := Must(greedy.connect("udp", resolverAddress)), map[dns.RCode]int{}
	for n, buf := 0, make([]byte, 512); n < sent; n++ {
		Must(conn.Write(question(fmt.Sprint("n", n, ".test"))))
		var answer dns.Message
		OK(t, answer.Unpack(buf[:Must(conn.Read(buf))]))
		codes[answer.RCode]++
	}
	asked, _ := i.seen()
	Equal(t, codes[dns.RCodeNameError], len(strings.Fields(asked)))
	Equal(t, codes[dns.RCodeNameError] >= 2*lookupRate && codes[dns.RCodeRefused] > sent*3/4, true)
	Must(other.lookUp("a.test"))
	counted, entries := 0, greedy.verdicts()
	for _, v := range entries {
		counted += v.Count
	}
	Equal(t, counted, sent)
	Equal(t, len(entries) < sent/4, true)
}

func TestTheLogIsBounded(t *testing.T) {
	dir := t.TempDir()
	log := newLog(dir)
	for n := range 40000 {
		if log.add(api.Verdict{Name: strings.Repeat("n", 200), Port: n}); n%100 == 0 {
			log.endSpell()
		}
	}
	log.Close()
	var size int64
	for _, entry := range Must(os.ReadDir(filepath.Join(dir, "log"))) {
		size += Must(entry.Info()).Size()
	}
	Equal(t, size > 4<<20 && size < 5<<20+4096, true)
	OK(t, log.Read(t.Context(), false, func(all []api.Verdict) error {
		Equal(t, all[len(all)-1].Port-all[0].Port, len(all)-1)
		Equal(t, all[len(all)-1].Port, 39999)
		return nil
	}))
}

func TestNamesAreBoundedAndKept(t *testing.T) {
	dir := t.TempDir()
	table, name := newNames(dir), func(n int) string { return fmt.Sprint("n", n, ".test") }
	// Enough for the addresses to go round.
	const last = 70000
	addrs := map[int]netip.Addr{}
	for n := range last + 1 {
		addrs[n] = table.addressOf(name(n))
	}
	file := filepath.Join(dir, "names")
	Equal(t, strings.Count(string(Must(os.ReadFile(file))), "\n") <= 2*maxNames, true)
	OK(t, os.WriteFile(file, append(Must(os.ReadFile(file)), "70001 torn.te"...), 0o600))
	newNames(dir).addressOf("new.test")
	table = newNames(dir)
	Equal(t, table.at(table.addressOf("new.test")), "new.test")
	for n := last - maxNames + 2; n <= last; n++ {
		Equal(t, table.at(addrs[n]), name(n))
	}
	Equal(t, table.at(addrs[last-maxNames]), "")
	Equal(t, len(table.serials), maxNames)
}

// No frame may crash the host, or get a closed sandbox a lookup or a connection.
func FuzzFrames(f *testing.F) {
	const start = "\x02LULL\x01\x02LULL\x02\x08\x00"
	query := question("a.test")
	f.Add(append(fmt.Appendf(nil, "%s\x45\x00\x00%c\x00\x00\x00\x00\x40\x11\x00\x00\xc6\x12\x00\x02\xc6\x12\x00\x01\x10\x00\x00\x35\x00%c\x00\x00", start, 28+len(query), 8+len(query)), query...))
	f.Add([]byte(start + "\x45\x00\x00\x28\x00\x00\x00\x00\x40\x06\x00\x00\xc6\x12\x00\x02\xc6\x33\x64\x01\x10\x00\x00\x50\x00\x00\x00\x01\x00\x00\x00\x00\x50\x02\xff\xff\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		g := newInternet(t).newGuest(api.NetworkNone)
		g.network.deliver(buffer.NewViewWithData(frame))
		_, err := g.lookUp("a.test")
		Equal(t, isNotFound(err), true)
		asked, dialed := g.seen()
		Equal(t, asked+dialed, "")
	})
}
