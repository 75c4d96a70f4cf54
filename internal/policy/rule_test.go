package policy

import (
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestRulesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"example.com": "example.com", "\ufeff Example.COM.\r\n": "example.com", "*.example.com:443": "*.example.com:443",
		"https://example.com/": "example.com:443", "http://example.com:8080": "example.com:8080", "git://example.com": "example.com",
		"*": "*", ":22": "*:22", "db:5000-5010": "db:5000-5010", "db:1-65535": "db", "_srv._tcp.example.com": "_srv._tcp.example.com",
		"10.1.2.3/8": "10.0.0.0/8", "10.1.2.3:80": "10.1.2.3:80", "10.0.0.0/8:80": "10.0.0.0/8:80", "::ffff:10.1.2.3": "10.1.2.3",
		"FD00::/8": "fd00::/8", "[fd00::1]:443": "[fd00::1]:443", "HOST:8080": "host:8080", api.HostName + ":80": "host:80",
	} {
		Equal(t, Must(Parse(typed)).String(), want)
	}
	for typed, why := range map[string]string{
		"": "a name has", "a..b": "a name has", "ex*.com": "a name has", "*.*.com": "a name has", "bücher.example": "ASCII", "a b": "a name has",
		"example.com/path": "no path", "https://example.com/path": "path", "https://me@example.com": "user", "localhost:80": "host:PORT",
		"example.com:0": "port", "example.com:65536": "port", "example.com:9-8": "port", "example.com:": "port", "10.1.2": "no address",
		"010.1.2.3": "no address", "2130706433": "no address", "0x7f000001": "a name has", "10.0.0.0/33": "no address", "fe80::1%eth0": "no address",
		"[example.com]": "brackets", "[::1]80": "brackets", strings.Repeat("a.", 130) + "a": "a name has", "-rf": "a name has",
	} {
		_, err := Parse(typed)
		Equal(t, api.IsCode(err, api.CodeInvalid), true)
		Contains(t, err.Error(), why)
	}
}

func TestWildcardsStopAtDots(t *testing.T) {
	rule := MustParse("*.example.com:443")
	for name, want := range map[string]bool{"a.example.com": true, "a.b.example.com": true, "example.com": false, "badexample.com": false, "a.example.com.test": false} {
		Equal(t, rule.Matches(name, 443), want)
	}
	Equal(t, rule.Matches("a.example.com", 444), false)
}

// What is stored must read back as the same rule, and be one word to a shell.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"*.example.com:443", "[fd00::/8]:1-2", "https://a.b", "10.0.0.0/8", "host:1", ":5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rule, err := Parse(text); err == nil {
			Equal(t, Must(Parse(rule.String())), rule)
			Equal(t, rule.Covers(rule), true)
			Equal(t, strings.Trim(rule.String(), "abcdefghijklmnopqrstuvwxyz0123456789-_.*:/[]"), "")
		}
	})
}
