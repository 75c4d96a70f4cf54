package policy

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"lull/api"
)

// MaxRules bounds the rules of one sandbox.
const MaxRules = 1000

// Rules is what the user chose for one sandbox. Its JSON is part of the store's format.
type Rules struct {
	// Mode is empty, and means none, in a record from before there was a network.
	Mode  api.NetworkMode `json:"mode,omitempty"`
	Allow []Rule          `json:"allow,omitempty"`
	Deny  []Rule          `json:"deny,omitempty"`
	// Private holds the private addresses that an allowed name had as it was allowed. Those
	// are what the user named; whoever controls the name cannot move it to others.
	Private map[Rule][]netip.Addr `json:"private,omitempty"`
}

// ParseMode reads a mode's name, in any letter case.
func ParseMode(text string) (api.NetworkMode, error) {
	mode := api.NetworkMode(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(api.NetworkModes, mode) {
		return "", api.Errorf(api.CodeInvalid, "there is no network mode %.40q", text).WithHint("use one of %v", api.NetworkModes)
	}
	return mode, nil
}

// Change is api.NetworkChange, checked.
type Change struct {
	Forget, Deny, Allow []Rule
	// Addresses holds what each name of Allow resolves to now.
	Addresses map[string][]netip.Addr
}

// ParseChange checks every rule of a request.
func ParseChange(req api.NetworkChange) (c Change, err error) {
	if len(req.Forget)+len(req.Deny)+len(req.Allow) > MaxRules {
		return c, errTooMany
	}
	parseAll := func(texts []string) (rules []Rule) {
		for _, text := range texts {
			r, failure := Parse(text)
			if rules = append(rules, r); err == nil {
				err = failure
			}
		}
		return rules
	}
	c.Forget, c.Deny, c.Allow = parseAll(req.Forget), parseAll(req.Deny), parseAll(req.Allow)
	if err == nil && slices.ContainsFunc(c.Allow, func(r Rule) bool { return r.name == api.HostName && r.AnyPort() }) {
		err = api.Errorf(api.CodeInvalid, "the host is opened one port at a time").WithHint("write host:PORT")
	}
	return c, err
}

var errTooMany = api.Errorf(api.CodeInvalid, "a sandbox can have %d rules", MaxRules).WithHint("use a wildcard, a CIDR or a range of ports")

// With returns the rules after a change. A new denial drops the allowances that it covers,
// so that it holds in full; a new allowance drops only the same denial.
func (old Rules) With(c Change) (Rules, error) {
	r := Rules{Mode: old.Mode, Allow: slices.Clone(old.Allow), Deny: slices.Clone(old.Deny), Private: map[Rule][]netip.Addr{}}
	maps.Copy(r.Private, old.Private)
	drop := func(rule Rule) {
		same := func(other Rule) bool { return other == rule }
		r.Allow, r.Deny = slices.DeleteFunc(r.Allow, same), slices.DeleteFunc(r.Deny, same)
		delete(r.Private, rule)
	}
	for _, rule := range c.Forget {
		if !slices.Contains(old.Allow, rule) && !slices.Contains(old.Deny, rule) {
			return old, api.Errorf(api.CodeNotFound, "there is no rule %s", rule)
		}
		drop(rule)
	}
	for _, rule := range c.Deny {
		drop(rule)
		r.Allow, r.Deny = slices.DeleteFunc(r.Allow, rule.Covers), append(r.Deny, rule)
		maps.DeleteFunc(r.Private, func(allowed Rule, _ []netip.Addr) bool { return rule.Covers(allowed) })
	}
	for _, rule := range c.Allow {
		drop(rule)
		r.Allow = append(r.Allow, rule)
		for _, addr := range c.Addresses[rule.name] {
			if zoneOf(addr).kind == private {
				r.Private[rule] = append(r.Private[rule], addr)
			}
		}
	}
	if len(r.Allow)+len(r.Deny) > MaxRules {
		return old, errTooMany
	}
	return r, nil
}
