package policy

import (
	"encoding/json/v2"
	"regexp"
	"slices"
	"strings"
)

// github is what `standard` opens beside the registries.
var github = []Rule{
	MustParse("github.com:443"), MustParse("github.com:80"), MustParse("www.github.com:443"), MustParse("api.github.com:443"),
	MustParse("codeload.github.com:443"), MustParse("gist.github.com:443"), MustParse("*.githubusercontent.com:443"),
}

// Request is an HTTP request to a host that is open for reading.
type Request struct {
	// Host is a name or an address.
	Host   string
	Port   uint16
	Method string
	// Path and Query are as they are sent.
	Path, Query string
	// JSON returns the body, or nothing if it is large or is not plain JSON.
	JSON func() []byte
}

// The parts of a repository's path cannot be dots alone, or hide a slash or a parameter.
const repository = `^(/[\w.-]*[\w-][\w.-]*){1,2}`

var (
	gitFetch = regexp.MustCompile(repository + `/git-upload-pack$`)
	lfsBatch = regexp.MustCompile(repository + `/info/lfs/objects/batch$`)
)

// Reads reports whether a request can change nothing, whoever it is signed in as.
func (p *Policy) Reads(r Request) bool {
	switch {
	case r.Method == "GET" || r.Method == "HEAD" || r.Method == "OPTIONS":
		// This is harmless, but it is the start of a push, and git shows why it was refused.
		return !strings.Contains(r.Query, "service=git-receive-pack")
	case r.Method != "POST" || r.Query != "":
		return false
	}
	var body struct {
		Operation string `json:"operation"`
		Query     string `json:"query"`
	}
	// A name that is given twice, in any letter case, is an error: a server might read the other.
	decode := func() bool { return json.Unmarshal(r.JSON(), &body, json.MatchCaseInsensitiveNames(true)) == nil }
	switch isGit := r.Host == "github.com" || r.Host == "gist.github.com"; {
	case isGit && lfsBatch.MatchString(r.Path):
		return decode() && body.Operation == "download"
	case isGit:
		return gitFetch.MatchString(r.Path)
	case r.Host == "api.github.com" && r.Path == "/graphql":
		// GraphQL has no other spelling of a keyword.
		return decode() && body.Query != "" && !strings.Contains(body.Query, "mutation")
	}
	host, _ := parse(r.Host)
	return slices.ContainsFunc(p.Registries, func(registry Registry) bool {
		return registry.Host.Covers(host.AtPort(r.Port)) && slices.Contains(registry.Posts, r.Path)
	})
}
