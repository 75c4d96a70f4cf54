package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// policyOf takes a mode, and then rules that start with + or -.
func policyOf(text string) *Policy {
	words := strings.Fields(text)
	p := &Policy{Rules: Rules{Mode: api.NetworkMode(words[0])}, Models: []Rule{MustParse("model.test:443")}, Registries: []Registry{
		{Host: MustParse("mirror.test:443"), Posts: []string{"/npm/audit"}}, {Host: MustParse("10.7.7.7:4873")}, {Host: MustParse("host:4873")}, {Host: MustParse("*.internal:80")},
	}}
	for _, word := range words[1:] {
		change := Change{Allow: []Rule{MustParse(word[1:])}}
		if word[0] == '-' {
			change = Change{Deny: change.Allow}
		}
		p.Rules = Must(p.With(change))
	}
	return p
}

var own = netip.MustParseAddr("10.0.0.5")

// destinationOf takes [NAME=]ADDRESS:PORT.
func destinationOf(text string) Destination {
	name, at, named := strings.Cut(text, "=")
	if !named {
		name, at = "", text
	}
	to := netip.MustParseAddrPort(at)
	return Destination{name, to.Addr(), to.Port(), Canonical(to.Addr()) == own}
}

func TestVerdicts(t *testing.T) {
	const pub = "=198.51.100.1"
	for _, c := range []struct {
		policy, to string
		want       Access
	}{
		{"none", "model.test" + pub + ":443", Refused},
		{"none +a.test", "a.test" + pub + ":22", Full},
		{"locked", "model.test" + pub + ":443", Full},
		{"locked", "model.test" + pub + ":80", Refused},
		{"locked", "model.test=10.1.1.1:443", Refused},
		{"locked", "mirror.test" + pub + ":443", Refused},
		{"standard", "model.test" + pub + ":443", Full},
		{"standard", "mirror.test" + pub + ":443", ReadOnly},
		{"standard", "mirror.test=10.1.1.1:443", ReadOnly},
		{"standard", "mirror.test=10.1.1.1:22", Refused},
		{"standard", "mirror.test=169.254.169.254:443", Refused},
		{"standard", "10.7.7.7:4873", ReadOnly},
		{"standard", "github.com" + pub + ":443", ReadOnly},
		{"standard", "github.com" + pub + ":22", Refused},
		{"standard", "198.51.100.1:443", Refused},
		{"standard +github.com", "github.com" + pub + ":443", Full},
		{"standard -github.com", "github.com" + pub + ":443", Refused},
		{"standard +*.a.test", "x.a.test=10.1.1.1:443", Refused},
		{"standard +*.a.test +10.1.0.0/16", "x.a.test=10.1.1.1:443", Full},
		{"standard +10.1.0.0/16", "x.a.test=10.1.1.1:443", Refused},
		{"standard +a.test -198.51.100.0/24", "a.test" + pub + ":443", Refused},
		{"open", "a.test" + pub + ":25", Full},
		{"open", "198.51.100.1:25", Full},
		{"open", "mirror.test=10.1.1.1:443", ReadOnly},
		{"open -*:25", "198.51.100.1:25", Refused},
		{"open -*:25 +a.test", "a.test" + pub + ":25", Refused},
		{"open -*:25 +a.test:25", "a.test" + pub + ":25", Full},
		{"open -*.a.test +x.a.test", "x.a.test" + pub + ":443", Full},
		{"open +x.a.test -*.a.test", "x.a.test" + pub + ":443", Refused},
		{"open -a.test +*", "a.test" + pub + ":443", Refused},
		{"open +10.0.0.0/8", "10.1.1.1:80", Full},
		{"open +10.0.0.0/8", "10.0.0.5:80", Refused},
		{"open +10.0.0.5:80", "10.0.0.5:80", Full},
		{"open +169.254.169.254", "169.254.169.254:80", Full},
		{"open +100.64.0.0/10", "100.100.100.200:80", Refused},
		{"open +* +*.internal", api.HostName + "=127.0.0.1:80", Refused},
		{"standard", api.HostName + "=127.0.0.1:4873", ReadOnly},
		{"locked", api.HostName + "=127.0.0.1:4873", Refused},
		{"none +host:80", api.HostName + "=127.0.0.1:80", Full},
		{"none +host:80", api.HostName + "=127.0.0.1:81", Refused},
		{"open +host:80", "a.test=127.0.0.1:80", Full},
		{"open +host:80", "a.test=127.0.0.53:80", Refused},
	} {
		if got := policyOf(c.policy).Address(destinationOf(c.to)); got.Access != c.want {
			t.Errorf("%s: %s: %+v", c.policy, c.to, got)
		}
	}
}

func TestNoBroadRuleOpensWhatIsNotPublic(t *testing.T) {
	p := policyOf("open +* +0.0.0.0/0 +::/0 +a.test +*.test")
	for addr := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.5 10.1.1.1 172.31.0.1 192.168.1.1 100.64.0.1 169.254.169.254
		168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:127.0.0.1] [::127.0.0.1] [fe80::1%eth0] [fd00::1] [fd00:ec2::254]
		[64:ff9b::a9fe:a9fe] [64:ff9b::10.0.0.5] [2002:7f00:1::] [ff02::1]`) {
		for _, name := range []string{"", "a.test="} {
			if v := p.Address(destinationOf(name + addr + ":80")); v.Access != Refused {
				t.Errorf("%s%s: %+v", name, addr, v)
			}
		}
	}
}

func TestANameKeepsOnlyThePrivateAddressesThatItWasAllowedAt(t *testing.T) {
	addrs := []netip.Addr{netip.MustParseAddr("10.1.1.1"), netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("169.254.169.254"), own}
	p := policyOf("none")
	p.Rules = Must(p.With(Change{Allow: []Rule{MustParse("db.test")}, Addresses: map[string][]netip.Addr{"db.test": addrs}}))
	for to, want := range map[string]Access{"db.test=10.1.1.1": Full, "db.test=10.1.1.2": Refused, "10.1.1.1": Refused, "db.test=127.0.0.1": Refused, "db.test=169.254.169.254": Refused, "db.test=10.0.0.5": Refused} {
		Equal(t, p.Address(destinationOf(to+":5432")).Access, want)
	}
	var stored Rules
	OK(t, json.Unmarshal(Must(json.Marshal(p.Rules)), &stored))
	Equal(t, reflect.DeepEqual(stored, p.Rules), true)
	Equal(t, len(Must(p.With(Change{Deny: []Rule{MustParse("*.test")}})).Private), 0)
}

// Under any rules: the fixes that refusals name lead to access, a new denial holds at once, and a
// name resolves exactly if some port of it is open.
func TestRandomPolicies(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	pick := func(words string) string {
		all := strings.Fields(words)
		return all[random.IntN(len(all))]
	}
	rule := func() string {
		return pick("* *.test *.a.test a.test x.a.test mirror.test host 10.0.0.0/8 10.1.1.1 198.51.100.0/24 0.0.0.0/0") + pick(":1-65535 :1-65535 :80 :443 :80-443")
	}
	for range 5000 {
		text := pick("none locked standard open")
		for range random.IntN(6) {
			text += " " + pick("+ -") + rule()
		}
		d := destinationOf(pick("a.test= x.a.test= mirror.test= model.test= =") + pick("198.51.100.1 10.1.1.1 10.0.0.5 127.0.0.1 169.254.169.254") + pick(":80 :443 :100"))
		p, about := policyOf(text), fmt.Sprint(text, " ", d)
		if d.Name != "" {
			open := false
			for _, port := range []uint16{1, 79, 80, 81, 442, 443, 444} {
				open = open || p.Name(d.Name, port).Access != Refused
			}
			if v := p.Lookup(d.Name); (v.Access != Refused) != open {
				t.Fatalf("%s: lookup gives %+v", about, v)
			} else if !open && (&Policy{Rules: Must(p.With(Change{Allow: []Rule{v.Fix}}))}).Lookup(d.Name).Access == Refused {
				t.Fatalf("%s: %s does not make it resolve", about, v.Fix)
			}
		}
		// One fix for the name, and one for the address.
		for tries := 0; p.Address(d).Access != Full; tries++ {
			if tries == 3 {
				t.Fatalf("%s: still %+v", about, p.Address(d))
			}
			p.Rules = Must(p.With(Change{Allow: []Rule{p.Address(d).Fix}, Addresses: map[string][]netip.Addr{d.Name: {d.Address}}}))
		}
		if deny := MustParse(rule()); deny.Covers(addressed(d.Address, d.Port)) || d.Name != "" && deny.Matches(d.Name, d.Port) {
			if p.Rules = Must(p.With(Change{Deny: []Rule{deny}})); p.Address(d).Access != Refused {
				t.Fatalf("%s: open after denying %s", about, deny)
			}
		}
	}
}

func TestRulesAreBounded(t *testing.T) {
	var change Change
	for i := range MaxRules {
		change.Allow = append(change.Allow, MustParse(fmt.Sprintf("h%d.test", i)))
	}
	full := Must(Rules{}.With(change))
	_, err := full.With(Change{Deny: []Rule{MustParse("a.test")}})
	Contains(t, fmt.Sprint(err), "1000 rules")
	_, err = ParseChange(api.NetworkChange{Allow: []string{"host"}})
	Contains(t, fmt.Sprint(err), "one port at a time")
}

func TestOnlyReadingPasses(t *testing.T) {
	p := policyOf("standard")
	for line, want := range map[string]bool{
		"GET mirror.test /a":                                                   true,
		"HEAD mirror.test /a":                                                  true,
		"PUT mirror.test /a":                                                   false,
		"get mirror.test /a":                                                   false,
		"POST mirror.test /":                                                   false,
		"POST mirror.test /npm/audit":                                          true,
		"PUT mirror.test /npm/audit":                                           false,
		"POST mirror.test /npm/audit?x=1":                                      false,
		"POST mirror.test /a/b/git-upload-pack":                                false,
		"POST other.test /npm/audit":                                           false,
		"GET github.com /a/b.git/info/refs?service=git-upload-pack":            true,
		"GET github.com /a/b.git/info/refs?service=git-receive-pack":           false,
		"POST github.com /a/b.git/git-upload-pack":                             true,
		"POST github.com /a/b.git/git-receive-pack":                            false,
		"POST github.com /a/b/issues/git-upload-pack":                          false,
		"POST github.com /a/../git-upload-pack":                                false,
		"POST github.com /a/b%2Fgit-receive-pack%3F/git-upload-pack":           false,
		"POST api.github.com /a/b/git-upload-pack":                             false,
		`POST github.com /a/b/info/lfs/objects/batch {"operation":"download"}`: true,
		`POST github.com /a/b/info/lfs/objects/batch {"operation":"upload"}`:   false,
		`POST github.com /a/b/info/lfs/objects/batch {"Operation":"upload","operation":"download"}`: false,
		`POST api.github.com /graphql {"query":"{viewer{login}}"}`:                                  true,
		`POST api.github.com /graphql {"query":"\u006dutation{x}"}`:                                 false,
		`POST api.github.com /graphql {"query":"mutation{x}","query":"{x}"}`:                        false,
		`POST api.github.com /graphql [{"query":"mutation{x}"}]`:                                    false,
		`POST api.github.com /graphql`:                                                              false,
	} {
		parts := append(strings.Fields(line), "")
		path, query, _ := strings.Cut(parts[2], "?")
		if p.Reads(Request{parts[1], 443, parts[0], path, query, func() []byte { return []byte(parts[3]) }}) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
