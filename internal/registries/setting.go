package registries

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"lull/internal/policy"
)

// ParseSetting reads the user's own list of URLs and rules. It also returns the list as
// it is kept, with no credentials. No error quotes an entry, which may hold a password.
func ParseSetting(text string) (a Answer, kept string, err error) {
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\ufeff' || unicode.IsSpace(r) })
	if len(entries) > maxRegistries/4 {
		return a, "", fmt.Errorf("it takes up to %d entries", maxRegistries/4)
	}
	for i, entry := range entries {
		if entries[i], err = a.addEntry(entry); err != nil {
			return Answer{}, "", fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return a, strings.Join(entries, ","), nil
}

func (a *Answer) addEntry(text string) (kept string, err error) {
	if len(text) > 2048 {
		return "", errors.New("it is over 2 KiB")
	}
	if strings.Contains(text, "://") {
		s, err := parseSite(text)
		// It may be npm's.
		a.addURL(text, auditPaths...)
		return s.String(), err
	}
	rule, err := policy.Parse(text)
	if err != nil {
		return "", errors.New("it is no URL, NAME[:PORT], *.NAME[:PORT], ADDRESS[:PORT] or host:PORT")
	}
	_, notOneAddress := netip.ParseAddrPort(rule.AtPort(1).String())
	switch {
	case rule.Name() == "*" || rule.Name() == "" && notOneAddress != nil:
		return "", errors.New("a registry is one host, one address or *.NAME")
	case rule.AnyPort():
		a.add(rule.AtPort(80))
		a.add(rule.AtPort(443))
	case rule != rule.AtPort(rule.Port()):
		return "", errors.New("a registry has one port")
	default:
		a.add(rule)
	}
	return rule.String(), nil
}
