package control

import (
	"fmt"
	"os"
)

// PrivateBytes returns what a process holds that no file backs, given its statm.
func PrivateBytes(statm *os.File) int64 {
	resident, shared := readStatm(statm)
	return resident - shared
}

// ResidentBytes also counts the pages of files that it has mapped.
func ResidentBytes(statm *os.File) int64 {
	resident, _ := readStatm(statm)
	return resident
}

func readStatm(statm *os.File) (resident, shared int64) {
	var size int64
	var text [256]byte
	n, _ := statm.ReadAt(text[:], 0)
	if _, err := fmt.Sscan(string(text[:n]), &size, &resident, &shared); err != nil {
		return 0, 0
	}
	return resident * int64(os.Getpagesize()), shared * int64(os.Getpagesize())
}
