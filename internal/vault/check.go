package vault

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"lull/api"
	"lull/internal/policy"
)

const (
	// minValueBytes keeps the gateway's masking from matching ordinary text.
	minValueBytes = 8
	maxValueBytes = 16 << 10
	maxHosts      = 32
	maxVariables  = 8
	maxURLBytes   = 2048
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	// A placeholder in one of these would break every command, or Lull's own settings.
	reservedName = regexp.MustCompile(`^(PATH|HOME|USER|SHELL|TERM|LANG|LD_.*|GIT_CONFIG_.*)$`)
)

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, format, args...)
}

// checkVariable does not quote an illegal name, which may be a misplaced value.
func checkVariable(name string) error {
	if !variableName.MatchString(name) {
		return invalid("the name must be a variable's: 1 to 64 of letters, digits and _, not starting with a digit").WithHint("use a name such as API_TOKEN")
	} else if reservedName.MatchString(name) {
		return invalid("%s is a variable that the sandbox itself needs", name).WithHint("use a name such as API_TOKEN")
	}
	return nil
}

// cleanValue drops what editors and shells put round a value, and checks that a header can
// carry the rest. what is its subject in a message.
func cleanValue(what, text string) (string, error) {
	value := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	var why string
	switch {
	case value == "":
		why = "is empty"
	case len(value) > maxValueBytes:
		why = "is over 16 KiB"
	case strings.ContainsAny(value, "\r\n"):
		why = "has more than one line"
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		why = "has a character that is not printable ASCII, which a header cannot carry"
	case len(value) < minValueBytes:
		why = "is under 8 bytes, too short to mask in responses"
	case strings.Contains(`"'`, value[:1]) && value[0] == value[len(value)-1]:
		why = "is in quotes"
	default:
		return value, nil
	}
	return "", invalid("%s %s", what, why).WithHint("give it alone, at the prompt, on standard input or with --from-env VARIABLE")
}

// refuseAssignment catches a line of an .env file.
func refuseAssignment(value string, variables []string) error {
	for _, name := range variables {
		if strings.HasPrefix(strings.TrimPrefix(value, "export "), name+"=") {
			return invalid("the value starts with %s=", name).WithHint("give only what follows the =")
		}
	}
	return nil
}

// parseHosts reads the hosts that may get a value.
func parseHosts(texts []string) (rules []policy.Rule, err error) {
	const hint = "name each host that may see the value: --host api.example.com, --host '*.example.com' or --host host:8443"
	if len(texts) == 0 || len(texts) > maxHosts {
		return nil, invalid("it needs 1 to %d hosts, and has %d", maxHosts, len(texts)).WithHint(hint)
	}
	for _, text := range texts {
		rule, err := policy.Parse(text)
		if err != nil {
			// Parse quotes the text, and a URL may hold a password.
			return nil, invalid("a host is a name or *.NAME, with an optional port, and no path or user").WithHint(hint)
		}
		if rule.AnyPort() {
			rule = rule.AtPort(443)
		}
		switch {
		case rule.Name() == "":
			return nil, invalid("%s is an address, and a value goes only to a name that TLS proves", rule).WithHint(hint)
		case !rule.Exact() && strings.Count(rule.Name(), ".") < 2:
			return nil, invalid("%s would let anyone's server have the value", rule.Name()).WithHint(hint)
		case rule != rule.AtPort(rule.Port()):
			return nil, invalid("%s has more than one port", rule).WithHint(hint)
		case !slices.Contains(rules, rule):
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func checkTokenURL(text string) error {
	if u, err := url.Parse(text); err == nil && u.User == nil && u.Hostname() != "" && len(text) <= maxURLBytes {
		address, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return invalid("the token URL must be https, or http on loopback, with no user in it").WithHint("--token-url https://auth.example.com/oauth/token")
}
