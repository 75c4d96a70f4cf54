package registries

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"lull/api"
	"lull/internal/policy"
)

// maxRegistries bounds what one source may name.
const maxRegistries = 256

// auditPaths are where, under a registry, npm's audit posts the names of packages.
var auditPaths = []string{"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits/quick", "/-/npm/v1/security/audits"}

// Answer is where packages come from. Its JSON is part of the store's format.
type Answer struct {
	// Registries has each host and port once.
	Registries []policy.Registry `json:"registries"`
	// Env points a guest's package managers at the host's mirrors.
	Env []string `json:"env,omitempty"`
}

// add never changes a list of posts in place, since answers share them.
func (a *Answer) add(host policy.Rule, posts ...string) {
	i := slices.IndexFunc(a.Registries, func(r policy.Registry) bool { return r.Host == host })
	if i < 0 {
		i, a.Registries = len(a.Registries), append(a.Registries, policy.Registry{Host: host})
	}
	for _, path := range posts {
		if r := &a.Registries[i]; !slices.Contains(r.Posts, path) {
			r.Posts = append(slices.Clip(r.Posts), path)
		}
	}
}

func (a *Answer) merge(other Answer) {
	for _, r := range other.Registries {
		a.add(r.Host, r.Posts...)
	}
	a.Env = append(a.Env, other.Env...)
}

// site is a registry's URL, with no user, password or query.
type site struct {
	url  url.URL
	host policy.Rule
}

var (
	errNotWeb   = errors.New("a URL must be http or https, and name one host")
	errLoopback = errors.New("in a sandbox, localhost is the sandbox; the host's loopback is host:PORT")
)

// parseSite refuses what is on the host's loopback, which only the user may open.
func parseSite(text string) (site, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, "*") {
		return site{}, errNotWeb
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	address, _ := netip.ParseAddr(name)
	if address = address.Unmap(); address.IsLoopback() || address.IsUnspecified() || strings.HasSuffix("."+name, ".localhost") {
		return site{}, errLoopback
	}
	host, err := policy.Parse(net.JoinHostPort(name, cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])))
	if err != nil || !host.Exact() && !address.IsValid() {
		return site{}, errNotWeb
	} else if host.Name() == api.HostName {
		return site{}, errLoopback
	}
	return site{url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path, RawPath: u.RawPath}, host}, nil
}

func (s site) String() string { return s.url.String() }

// sameAs reports whether text is this URL, but for a final slash.
func (s site) sameAs(text string) bool {
	other, err := parseSite(text)
	return err == nil && other.host == s.host && strings.TrimRight(other.url.Path, "/") == strings.TrimRight(s.url.Path, "/")
}

// addURL adds a registry, if text is one that a sandbox can reach. A POST only reads at
// the paths under it that posts names.
func (a *Answer) addURL(text string, posts ...string) (s site, ok bool) {
	s, err := parseSite(text)
	if err != nil || len(a.Registries) >= maxRegistries {
		return s, false
	}
	whole := make([]string, len(posts))
	for i, path := range posts {
		whole[i] = strings.TrimRight(s.url.Path, "/") + path
	}
	a.add(s.host, whole...)
	return s, true
}

func (a *Answer) setEnv(name, value string) {
	if value != "" {
		a.Env = append(a.Env, name+"="+value)
	}
}
