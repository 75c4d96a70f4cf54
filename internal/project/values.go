package project

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/units"
)

// What these let through is shown in questions and put in hints, so it can break neither a line nor a command.

const (
	maxPorts     = 100
	maxLineBytes = 255
)

func parseLine(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("the value is empty")
	case len(text) > maxLineBytes:
		return "", fmt.Errorf("the value is over %d bytes", maxLineBytes)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", fmt.Errorf("%.60q is not a line of plain text", text)
	}
	return text, nil
}

// parseToken takes ASCII letters and digits, and after the first byte any of marks.
func parseToken(text, marks string) (string, error) {
	for i, r := range text {
		if plain := r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_'); !plain && (i == 0 || !strings.ContainsRune(marks, r)) {
			return "", fmt.Errorf("%.60q cannot have %q there", text, r)
		}
	}
	return parseLine(text)
}

func parseWord(text string) (string, error) { return parseToken(text, ".-") }

// parseImage catches the usual slips. The host has the last word.
func parseImage(text string) (string, error) {
	name, _, _ := strings.Cut(path.Base(text), ":")
	if _, err := parseToken(text, ".-/:@+"); err != nil {
		return "", err
	} else if name != strings.ToLower(name) || strings.TrimRight(name, ".-_+") != name {
		return "", fmt.Errorf("%q is not an image's name, which is in lower case and ends with a letter or a digit", text)
	}
	return text, nil
}

func parseName(text string) (string, error) {
	if !api.LegalName(text) {
		return "", api.Errorf(api.CodeInvalid, "%.60q is not a legal name: use 1 to 40 of a-z, 0-9 and -, not starting with -", text).
			WithHint("try the name %s", cmp.Or(api.Legalize(text), "app"))
	}
	return text, nil
}

func parseInnerPath(text string) (string, error) {
	if _, err := parseLine(text); err != nil {
		return "", err
	} else if !filepath.IsLocal(text) || strings.HasPrefix(text, "~") {
		return "", fmt.Errorf("%q is not a path inside the project's folder", text)
	}
	return path.Clean(text), nil
}

func parseCPUs(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > api.MaxCPUs {
		return 0, fmt.Errorf("%.40q is not a whole number from 1 to %d", text, api.MaxCPUs)
	}
	return n, nil
}

func parseMemory(text string) (int, error) {
	return parseSize(text, api.MinMemoryMiB, api.MaxMemoryMiB)
}

func parseDisk(text string) (int, error) { return parseSize(text, api.MinDiskMiB, api.MaxDiskMiB) }

func parseSize(text string, least, most int) (int, error) {
	mib, err := units.ParseMiB(fmt.Sprintf("%.60s", text))
	if err == nil && (mib < least || mib > most) {
		err = fmt.Errorf("%q is not from %s to %s", text, formatMiB(least), formatMiB(most))
	}
	return mib, err
}

func formatMiB(mib int) string { return units.FormatBytes(int64(mib) << 20) }

func parseIdle(text string) (string, error) {
	text = fmt.Sprintf("%.60s", strings.ToLower(strings.Join(strings.Fields(text), "")))
	_, err := units.ParseDuration(text)
	return text, err
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

func parseRestart(text string) (api.Restarts, error) {
	restart := api.Restarts(strings.ReplaceAll(strings.ToLower(text), "_", "-"))
	if !slices.Contains(api.RestartPolicies, restart) {
		return "", fmt.Errorf("%.40q is not one of %v", text, api.RestartPolicies)
	}
	return restart, nil
}

func parseRule(text string) (string, error) {
	rule, err := policy.Parse(text)
	return rule.String(), err
}

func parseAllowance(text string) (string, error) {
	change, err := policy.ParseChange(api.NetworkChange{Allow: []string{text}})
	return change.Allow[0].String(), err
}
