package agent

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

func (o OwnFiles) scrubJSON(text string) (string, error) {
	var settings map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&settings) != nil {
		return "", errors.New("it is not a JSON object")
	}
	for _, name := range o.Dropped {
		delete(settings, name)
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	kept, _ := withoutKeys(settings)
	err := encoder.Encode(kept)
	return out.String(), err
}

// withoutKeys returns what is safe of a value, if any of it is.
func withoutKeys(value any) (kept any, ok bool) {
	switch value := value.(type) {
	case string:
		return value, !holdsKey(value)
	case map[string]any:
		for name, inner := range value {
			if value[name], ok = withoutKeys(inner); !ok || holdsKey(name) || isSecretName(name) && !isPlain(inner) {
				delete(value, name)
			}
		}
	case []any:
		// A command's arguments make no sense with one gone.
		if slices.ContainsFunc(value, func(item any) bool { option, _ := item.(string); return isSecretOption(option) }) {
			return nil, false
		}
		items := []any{}
		for _, item := range value {
			if item, ok = withoutKeys(item); ok {
				items = append(items, item)
			}
		}
		return items, true
	}
	return value, true
}

func isSecretOption(word string) bool {
	name, _, _ := strings.Cut(word, "=")
	return strings.HasPrefix(name, "-") && (name == "-e" || name == "-H" || isSecretName(name))
}

// isPlain reports whether a value could not be a credential, as a limit on tokens could not.
func isPlain(value any) bool {
	switch value.(type) {
	case bool, json.Number:
		return true
	}
	return false
}
