package policy

import (
	"context"
	"slices"
)

// Credential is a secret that one sandbox may use and never sees.
type Credential struct {
	// Name is for logs and messages.
	Name string
	// Placeholder is what the sandbox holds. It is long, random, and safe in any header.
	Placeholder string
	// Hosts alone get the value, in place of the placeholder, over verified TLS.
	Hosts []Rule
	// Value returns the current value. It is called for every request to Hosts, and may
	// wait for a login to be refreshed. Its error is shown to the sandbox.
	Value func(ctx context.Context) (string, error)
	// Rejected, if set, is told of a value that got a 401.
	Rejected func(value string)
}

// IsFor reports whether a host may get the value.
func (c Credential) IsFor(name string, port uint16) bool {
	return slices.ContainsFunc(c.Hosts, func(r Rule) bool { return r.Matches(name, port) })
}

// Registry is a place that packages come from.
type Registry struct {
	// Host names one host or address, or a wildcard, and one port.
	Host Rule `json:"host"`
	// Posts are the whole paths at which a POST only reads, as npm's audit does.
	Posts []string `json:"posts,omitempty"`
}
