package image

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"

	"lull/api"
)

// offered are the built-in images that people start from.
var offered = []string{Lab, "claude-code", "pi", "codex"}

func isBuiltIn(name string) bool { return name == labBase || slices.Contains(offered, name) }

// maxName is Docker's limit, with room for a tag or a digest.
const maxName = 255 + 1 + 135

// word is a step of a repository's path, or an agent's name.
var word = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$`) })

// CleanName checks an image's name, and returns it as the library spells it: as short as
// Docker allows. AGENT+BASE names an agent on a base.
func CleanName(text string) (string, error) {
	agent, base, hasAgent := strings.Cut(text, "+")
	if !hasAgent {
		agent, base = "", text
	}
	clean, err := cleanReference(base)
	if hasAgent && !word().MatchString(agent) {
		err = errors.New("an agent's name must come before the +")
	}
	if err != nil {
		return "", api.Errorf(api.CodeInvalid, "%.80q is not an image's name: %v", text, err).
			WithHint("write one such as %s, python:3.12 or registry.example.com/team/app:v1", Lab)
	}
	if hasAgent {
		return agent + "+" + clean, nil
	}
	return clean, nil
}

// CleanNewName is CleanName for a name that a user gives to an import, a build or a template.
func CleanNewName(text string) (string, error) {
	clean, err := CleanName(text)
	var why string
	switch {
	case err != nil:
		return "", err
	case isBuiltIn(clean):
		why = "that image is built in"
	case strings.Contains(clean, "+"):
		why = "a + stands for an agent on a base"
	case strings.Contains(clean, "@"):
		why = "a digest stands for what a registry has"
	default:
		return clean, nil
	}
	return "", api.Errorf(api.CodeInvalid, "a new image cannot be named %s: %s", clean, why).WithHint("choose another name, such as my-image or my-image:v2")
}

func cleanReference(text string) (string, error) {
	if bare := strings.TrimSuffix(text, ":"+name.DefaultTag); isBuiltIn(bare) {
		return bare, nil
	}
	ref, err := parseReference(text)
	if err != nil {
		return "", err
	}
	var version string
	if digest, ok := ref.(name.Digest); ok {
		version = "@" + digest.DigestStr()
	} else if ref.Identifier() != name.DefaultTag {
		version = ":" + ref.Identifier()
	}
	registry, path := ref.Context().RegistryStr(), ref.Context().RepositoryStr()
	for _, short := range []string{strings.TrimPrefix(path, "library/"), path, "docker.io/" + path} {
		// Docker Hub's own pi is library/pi.
		if same, err := name.NewRepository(short); err == nil && same.Name() == registry+"/"+path && !isBuiltIn(short+version) {
			return short + version, nil
		}
	}
	return registry + "/" + path + version, nil
}

func parseReference(text string) (ref name.Reference, err error) {
	if host, path, hasPath := strings.Cut(text, "/"); hasPath && strings.ContainsAny(host, ".:") {
		text = strings.ToLower(host) + "/" + path
	}
	switch {
	case len(text) > maxName:
		return nil, fmt.Errorf("it is longer than %d bytes", maxName)
	case strings.Contains(text, "://"):
		return nil, errors.New("leave out the scheme")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '+' }):
		return nil, errors.New("it has a space, a second + or a character beyond ASCII")
	case strings.Contains(text, "@"):
		ref, err = name.NewDigest(text)
	default:
		ref, err = name.NewTag(text)
	}
	if err != nil {
		return nil, err
	}
	// The library lets these by, and they would change a URL's meaning.
	steps := strings.Split(ref.Context().RepositoryStr(), "/")
	if slices.ContainsFunc(steps, func(step string) bool { return !word().MatchString(step) }) || strings.ContainsAny(text[:1]+ref.Identifier()[:1], "./-") {
		return nil, errors.New("each part must start and end with a letter or a digit")
	}
	return ref, nil
}
