package agent

import (
	"bytes"
	"errors"
	"path"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// Telling credentials from the rest of a user's files.

const secretWords = `(?:keys?|tokens?|secrets?|passw(?:or)?d|credentials?|auth|authorization|bearer|cookie)`

// Patterns are compiled when they are needed, since every look would pay for them.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

var (
	credentialsFile = pattern(`(?i)^(\.env(\..*)?|\.(netrc|npmrc|pypirc|git-credentials|claude\.json)|\.?(auth|credentials?|secrets?|tokens?)(\.(json|ya?ml|toml|ini|txt))?|id_(rsa|dsa|ecdsa|ed25519)|.*\.(env|pem|key|p12|pfx))$`)
	privateKey      = pattern(`-----BEGIN [A-Z ]*PRIVATE KEY`)
	// Each match has the would-be key in one group: one of a known shape, a URL's password, or a value that is called secret.
	keyInText = pattern(`\b((?:sk|pk|rk|gh[opsur]|github_pat|glpat|xox[a-z]|npm|hf)[-_][\w-]{16,}|A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w.-]{16,})` +
		`|://[^\s/:@]*:([^\s/@]+)@` +
		`|(?i:` + secretWords + `["']?(?:\s*[=:]\s*["']?)|bearer\s+|basic\s+|--[\w-]*` + secretWords + `\s+)([\w+/~.-]{12,}=*)`)
	// No setting but a key is a long run of letters and digits.
	longRun    = pattern(`[A-Za-z\d]{32,}`)
	wordStart  = pattern(`([a-z\d])([A-Z])`)
	secretName = pattern(`(?:^|[^a-z])(?:env|headers?|helper|apikey|oauth|` + secretWords + `)(?:$|[^a-z])`)
)

func isForCredentials(file string) bool { return credentialsFile().MatchString(path.Base(file)) }

// isSecretName reports whether a setting or an option of that name may hold a credential, or fetch one.
func isSecretName(name string) bool {
	return secretName().MatchString(strings.ToLower(wordStart().ReplaceAllString(name, "${1}_$2")))
}

// redact replaces what looks like a key. But for a URL's password that has a digit, which
// tells it from a name in a program.
func redact(text string) string {
	var out strings.Builder
	done := 0
	for _, match := range keyInText().FindAllStringSubmatchIndex(text, -1) {
		for group := 1; 2*group < len(match); group++ {
			const password = 2
			if start, end := match[2*group], match[2*group+1]; start >= 0 && (group == password || strings.ContainsAny(text[start:end], "0123456789")) {
				out.WriteString(text[done:start] + "REMOVED-BY-LULL")
				done = end
			}
		}
	}
	return out.String() + text[done:]
}

func holdsKey(setting string) bool {
	return redact(setting) != setting || longRun().MatchString(setting)
}

// scrubbed is scrub, remembered for as long as the file is the same, since each wake asks again.
func (o OwnFiles) scrubbed(name string, data []byte) (string, error) {
	type result struct {
		from []byte
		text string
		err  error
	}
	key := path.Join(o.Folder, name)
	if last, ok := scrubs.Load(key); ok && bytes.Equal(last.(result).from, data) {
		return last.(result).text, last.(result).err
	}
	text, err := o.scrub(name, data)
	scrubs.Store(key, result{data, text, err})
	return text, err
}

var scrubs sync.Map

// scrub returns a file without its credentials. It refuses one that it cannot read well enough.
func (o OwnFiles) scrub(name string, data []byte) (string, error) {
	text := strings.TrimPrefix(string(data), "\ufeff")
	switch {
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("it is not text")
	case privateKey().MatchString(text):
		return "", errors.New("it holds a private key")
	case strings.Contains(name, "/"):
		// What is in a folder is no file of settings, and may need its "env" and its "keys".
		return redact(text), nil
	case path.Ext(name) == ".json":
		return o.scrubJSON(text)
	case path.Ext(name) == ".toml":
		return o.scrubTOML(text)
	}
	return redact(text), nil
}
