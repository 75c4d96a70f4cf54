package gitguard

import "iter"

// Settings yields the keys and values of a git configuration file in order, or none if it is not sound.
func Settings(text []byte) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		all, _ := parseConfig(text)
		for _, entry := range all {
			if !yield(entry.key, entry.value) {
				return
			}
		}
	}
}
