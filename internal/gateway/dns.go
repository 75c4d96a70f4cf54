package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"

	"lull/api"
	"lull/internal/ether"
	"lull/internal/policy"
)

var resolverAddress = netip.AddrPortFrom(ether.Gateway, 53)

const (
	timeToLive = 60
	// maxQuery is far more than one question takes.
	maxQuery = 1024
)

// serveDNSPacket does not wait.
func (n *Network) serveDNSPacket(query []byte, reply func([]byte)) {
	const classicSize = 512
	if m, ok := n.readQuery(query); ok && m.RCode != dns.RCodeSuccess {
		reply(pack(m, classicSize))
	} else if ok {
		go func() { reply(pack(n.answer(context.Background(), m), classicSize)) }()
	}
}

func (n *Network) serveDNSStream(c *Conn) {
	defer func() { _ = c.Close() }()
	for c.SetDeadline(time.Now().Add(2*lookupTimeout)) == nil {
		var size uint16
		if binary.Read(c, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		_, err := io.ReadFull(c, query)
		m, ok := n.readQuery(query)
		if err != nil || !ok {
			return
		} else if m.RCode == dns.RCodeSuccess {
			m = n.answer(c.flow, m)
		}
		answer := pack(m, 1<<16-1)
		if _, err := c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return
		}
	}
}

// readQuery returns the start of the reply, which is all of it if it has an error's code.
func (n *Network) readQuery(query []byte) (m dns.Message, ok bool) {
	var parser dns.Parser
	h, err := parser.Start(query[:min(len(query), maxQuery)])
	if err != nil || h.Response {
		return m, false
	}
	m.Header = dns.Header{ID: h.ID, Response: true, OpCode: h.OpCode, RecursionDesired: h.RecursionDesired, RecursionAvailable: true}
	question, err := parser.Question()
	if err != nil {
		m.RCode = dns.RCodeFormatError
		return m, true
	}
	m.Questions = []dns.Question{question}
	if h.OpCode != 0 || question.Class != dns.ClassINET {
		m.RCode = dns.RCodeNotImplemented
	} else if !n.lookups.queries.Allow() {
		m.RCode = dns.RCodeRefused
		n.Log.add(api.Verdict{Protocol: "dns", Reason: fmt.Sprintf("over the limit of %d questions a second", queryRate)})
	}
	return m, true
}

func pack(m dns.Message, limit int) []byte {
	data, err := m.Pack()
	if err != nil || len(data) > limit {
		m.Answers, m.Truncated = nil, err == nil
		data, _ = m.Pack()
	}
	return data
}

// answer asks the host's resolver only about a name that is allowed, since a question can
// carry data out.
func (n *Network) answer(ctx context.Context, m dns.Message) dns.Message {
	question := m.Questions[0]
	name := hostOf(question.Name.String())
	// Programs ask for the names of addresses as a matter of course.
	if !policy.ValidName(name) || strings.HasSuffix(name, ".arpa") && question.Type == dns.TypePTR {
		m.RCode = dns.RCodeNameError
		return m
	}
	r := &route{protocol: "dns", name: name, verdict: n.config.Load().Policy.Lookup(name)}
	var records []dns.ResourceBody
	if r.open() {
		records, r.err = n.records(ctx, name, question.Type)
	}
	switch {
	case errors.Is(r.err, errTooManyLookups):
		m.RCode, r.name, r.verdict, r.err = dns.RCodeRefused, "", policy.Verdict{Reason: r.err.Error()}, nil
	case r.verdict.Access == policy.Refused, isNotFound(r.err) && question.Type == dns.TypeA:
		m.RCode = dns.RCodeNameError
	case r.err != nil && !isNotFound(r.err):
		m.RCode = dns.RCodeServerFailure
	}
	// Nearly every question for IPv6 comes beside one for IPv4.
	if question.Type != dns.TypeAAAA || !r.open() {
		n.Log.add(r.entry(r.verdict, r.err))
	}
	for _, body := range records {
		m.Answers = append(m.Answers, dns.Resource{Header: dns.ResourceHeader{Name: question.Name, Class: dns.ClassINET, TTL: timeToLive}, Body: body})
	}
	return m
}

// records has no IPv6 address for any name: the gateway reaches those for the guest.
func (n *Network) records(ctx context.Context, name string, kind dns.Type) (records []dns.ResourceBody, err error) {
	switch kind {
	case dns.TypeA:
		if n.gateway.proxyFor(name, 443) == nil && n.gateway.proxyFor(name, 80) == nil {
			_, err = n.resolve(ctx, name, false)
		} else if !n.names.has(name) && !n.lookups.onward.Allow() {
			err = errTooManyLookups
		}
		if err != nil {
			return nil, err
		}
		return []dns.ResourceBody{&dns.AResource{A: n.names.addressOf(name).As4()}}, nil
	case dns.TypeTXT, dns.TypeMX, dns.TypeNS, dns.TypeSRV:
		if !n.lookups.onward.Allow() {
			return nil, errTooManyLookups
		}
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		return otherRecords(ctx, n.gateway.outside.Resolver, name, kind)
	}
	return nil, nil
}

func otherRecords(ctx context.Context, resolver Resolver, name string, kind dns.Type) ([]dns.ResourceBody, error) {
	// One that is too long fails to pack, and the answer is empty.
	target := func(text string) dns.Name {
		name, _ := dns.NewName(text)
		return name
	}
	switch kind {
	case dns.TypeMX:
		found, err := resolver.LookupMX(ctx, name)
		return bodies(found, func(r *net.MX) dns.ResourceBody { return &dns.MXResource{Pref: r.Pref, MX: target(r.Host)} }), err
	case dns.TypeNS:
		found, err := resolver.LookupNS(ctx, name)
		return bodies(found, func(r *net.NS) dns.ResourceBody { return &dns.NSResource{NS: target(r.Host)} }), err
	case dns.TypeSRV:
		_, found, err := resolver.LookupSRV(ctx, "", "", name)
		return bodies(found, func(r *net.SRV) dns.ResourceBody {
			return &dns.SRVResource{Priority: r.Priority, Weight: r.Weight, Port: r.Port, Target: target(r.Target)}
		}), err
	}
	found, err := resolver.LookupTXT(ctx, name)
	return bodies(found, func(text string) dns.ResourceBody {
		record := new(dns.TXTResource)
		for part := range slices.Chunk([]byte(text), 255) {
			record.TXT = append(record.TXT, string(part))
		}
		return record
	}), err
}

func bodies[T any](found []T, convert func(T) dns.ResourceBody) (all []dns.ResourceBody) {
	for _, record := range found {
		all = append(all, convert(record))
	}
	return all
}
