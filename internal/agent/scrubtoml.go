package agent

import (
	"errors"
	"slices"
	"strings"
)

var (
	// tomlToken is a string of any of the four kinds, a comment, a bare word, or one other character.
	tomlToken = pattern(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*|[\w-]+|.`)
	tomlPlain = pattern(`^\s*(true|false|[\d_]+)\s*$`)
)

// scrubTOML keeps or drops each statement whole, and drops the comments.
func (o OwnFiles) scrubTOML(text string) (string, error) {
	statements, ok := splitTOML(text)
	if !ok {
		return "", errors.New("it is not TOML")
	}
	var out strings.Builder
	keepTable := true
	for _, tokens := range statements {
		line := strings.TrimSpace(strings.Join(tokens, ""))
		isTable := strings.HasPrefix(line, "[")
		keep := !holdsKey(line) && !o.refusesTOML(tokens, isTable)
		if isTable {
			keepTable = keep
		}
		if keep && keepTable && line != "" {
			out.WriteString(line + "\n")
		}
	}
	return out.String(), nil
}

// refusesTOML judges the names in a statement, those in its inline tables too, and its options.
func (o OwnFiles) refusesTOML(tokens []string, isTable bool) bool {
	for i, token := range tokens {
		word, rest := strings.Trim(token, `"'`), strings.TrimSpace(strings.Join(tokens[i+1:min(i+8, len(tokens))], ""))
		value, assigned := strings.CutPrefix(rest, "=")
		isName := isTable || assigned || strings.HasPrefix(rest, ".")
		if isSecretOption(word) || isName && (slices.Contains(o.Dropped, word) || isSecretName(word) && !tomlPlain().MatchString(value)) {
			return true
		}
	}
	return false
}

// splitTOML returns the tokens of each statement. It fails if a string or a bracket is left open.
func splitTOML(text string) (statements [][]string, ok bool) {
	var tokens []string
	depth := 0
	for _, token := range tomlToken().FindAllString(text+"\n", -1) {
		switch token {
		case `"`, "'":
			return nil, false
		case "[", "{":
			depth++
		case "]", "}":
			depth--
		}
		if token == "\n" && depth == 0 {
			statements, tokens = append(statements, tokens), nil
		} else if token[0] != '#' {
			tokens = append(tokens, token)
		}
	}
	return statements, depth == 0
}
