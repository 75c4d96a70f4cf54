package control

import (
	"fmt"
	"os"
)

// PrivateBytes returns what a process holds that no file backs, given its statm.
func PrivateBytes(statm *os.File) int64 {
	var size, resident, shared int64
	var text [256]byte
	n, _ := statm.ReadAt(text[:], 0)
	if _, err := fmt.Sscan(string(text[:n]), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}
