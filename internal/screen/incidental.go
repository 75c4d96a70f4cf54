package screen

// Incidental reports whether a terminal sent input with nobody typing: for a change of
// focus, a move of the mouse or the release of a key.
func Incidental(input []byte) bool {
	start := 0
	for end := 1; end <= len(input); end++ {
		if end-start > 1 && !continuesEvent(input[start:end-1], input[end-1]) {
			return false
		}
		if event := input[start:end]; isWholeEvent(event) {
			if classify(event) != notAKey {
				return false
			}
			start = end
		}
	}
	return start == len(input)
}
