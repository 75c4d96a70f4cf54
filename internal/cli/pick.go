package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// pick asks on the terminal until it has the index of one of the choices. Enter is the first.
func pick(question string, choices ...string) (int, error) {
	note("%s", question)
	for i, choice := range choices {
		note("  %d  %s", i+1, choice)
	}
	for input := bufio.NewReader(os.Stdin); ; {
		fmt.Fprint(os.Stderr, "Which? [1] ")
		reply, err := input.ReadString('\n')
		if err != nil {
			fmt.Fprintln(os.Stderr, "\nNothing was changed.")
			return 0, exitCode(exitFailed)
		}
		if n, _ := strconv.Atoi(cmp.Or(strings.TrimSpace(reply), "1")); n >= 1 && n <= len(choices) {
			return n - 1, nil
		}
	}
}
