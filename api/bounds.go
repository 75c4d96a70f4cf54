package api

import (
	"fmt"
	"strings"
)

// The bounds of a sandbox's resources.
const (
	MaxCPUs      = 256
	MinMemoryMiB = 64
	MaxMemoryMiB = 4 << 20
	// These are the sizes that ext4 can have, in a file on ext4.
	MinDiskMiB = 16
	MaxDiskMiB = 15 << 20
)

func illegalInName(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' }

// LegalName reports whether a sandbox or a process can have that name.
func LegalName(name string) bool {
	return name != "" && len(name) <= 40 && name[0] != '-' && !strings.ContainsFunc(name, illegalInName)
}

// Legalize returns the legal name that is most like text, or nothing.
func Legalize(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == '-' || illegalInName(r) })
	return fmt.Sprintf("%.40s", strings.Join(words, "-"))
}
