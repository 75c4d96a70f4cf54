package link

import "context"

// Visit checks that the guest has a user. It then sends KindBegun and nothing more, so
// that the end of its stream tells the host of the end of the guest's programs.
type Visit struct {
	User string `json:"user,omitempty"`
}

// Visit returns the call's stream once the guest has found the user.
func (s *Session) Visit(ctx context.Context, v Visit) (*Stream, error) {
	return s.begin(ctx, Request{Visit: &v})
}

// Login is an Exec as sshd would run it: in the user's home folder, by the user's shell.
// The guest chooses Argv and Workdir.
type Login struct {
	Command
	// Line is for the shell to run. Without one it is a login shell.
	Line []byte `json:"line,omitempty"`
	// SFTP runs the guest's own SFTP server instead.
	SFTP bool `json:"sftp,omitempty"`
}

// TerminalModes holds settings of a terminal by their numbers in SSH (RFC 4254, section 8).
type TerminalModes map[uint8]uint32
