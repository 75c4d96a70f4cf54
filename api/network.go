package api

import "time"

// NetworkMode is what a sandbox may reach before its own rules.
type NetworkMode string

// The modes, the narrowest first.
const (
	NetworkNone     NetworkMode = "none"
	NetworkLocked   NetworkMode = "locked"   // its model's hosts
	NetworkStandard NetworkMode = "standard" // also package registries and GitHub, read-only
	NetworkOpen     NetworkMode = "open"     // every public address
)

// NetworkModes lists them.
var NetworkModes = []NetworkMode{NetworkNone, NetworkLocked, NetworkStandard, NetworkOpen}

// HostName is the host's loopback, as a sandbox names it.
const HostName = "host.lull.internal"

// Network is all that a sandbox may reach.
type Network struct {
	Mode  NetworkMode `json:"mode"`
	Allow []string    `json:"allow"`
	Deny  []string    `json:"deny"`
	// Private is keyed by a rule of Allow.
	Private   map[string][]string `json:"private" doc:"The private addresses that an allowed name had when it was allowed, and at which it is reached."`
	Models    []string            `json:"models" doc:"The model hosts that the mode opens."`
	Unreached map[string]string   `json:"unreached" doc:"For each of its secrets that it can send to no host, the command that opens one."`
	ReadOnly  []string            `json:"read_only" doc:"The hosts that the mode opens for reading."`
}

// NetworkChange changes a sandbox's rules, at once. They apply in the order of the fields.
type NetworkChange struct {
	Forget []string `json:"forget,omitempty" doc:"Rules to drop, whether they allow or deny."`
	Deny   []string `json:"deny,omitempty"`
	Allow  []string `json:"allow,omitempty" doc:"A rule is NAME, *.NAME, *, an address or a CIDR, with an optional :PORT or :PORT-PORT; or host:PORT."`
}

// Verdict is one entry in a sandbox's network log.
type Verdict struct {
	Time     time.Time `json:"time"`
	Allowed  bool      `json:"allowed"`
	Protocol string    `json:"protocol" enum:"dns,tcp,udp,http,other"`
	Name     string    `json:"name,omitempty"`
	Address  string    `json:"address,omitempty"`
	Port     int       `json:"port,omitempty"`
	Request  string    `json:"request,omitempty" doc:"An HTTP request's method and path, with no query."`
	Reason   string    `json:"reason"`
	Error    string    `json:"error,omitempty" doc:"Why something that was allowed failed."`
	Rule     string    `json:"rule,omitempty" doc:"The rule that would allow what was refused."`
	Command  string    `json:"command,omitempty" doc:"The command that adds that rule."`
	Count    int       `json:"count" doc:"How many equal verdicts the entry stands for."`
}

// Port is a port of the host that leads to a server in a sandbox.
type Port struct {
	Address   string `json:"address"`
	HostPort  int    `json:"host_port"`
	GuestPort int    `json:"guest_port"`
	Preview   string `json:"preview,omitempty" doc:"Its HTTP preview address."`
	Error     string `json:"error,omitempty" doc:"Why the host is not listening."`
}

// PortRequest adds a port.
type PortRequest struct {
	GuestPort int    `json:"guest_port"`
	Address   string `json:"address,omitempty" doc:"127.0.0.1 by default."`
	HostPort  *int   `json:"host_port,omitempty" doc:"0 is any free port. By default, guest_port if that is free, or else any."`
}
