// Package share serves a host folder to a virtual machine's kernel, over FUSE.
package share

import (
	"errors"
	"io"

	"lull/internal/gitguard"
)

// Options describes what a Server serves.
type Options struct {
	// Root is a descriptor of the top of a mount, or -1 for a guest that has lost its folder.
	Root int
	// ProcSelfFD is a descriptor of /proc/self/fd.
	ProcSelfFD int
	// Attic is a descriptor of a private folder in which stand-ins are made.
	Attic int
	// KeepOwner gives what the guest makes to Root's owner.
	KeepOwner bool
	// Local lists the subfolders that are served empty, for the guest to mount on.
	Local []string
	// Git, unless nil, keeps git's hooks and settings from the guest. The server
	// fills in its Root and Made.
	Git *gitguard.Options
	// Send gives the guest one message, made of parts. It is safe for several goroutines.
	Send func(parts ...[]byte) error
}

// Server serves one folder to one guest.
type Server struct{}

// New returns a Server that sends nothing until Thaw. saved is what Save wrote, or nil.
func New(opts Options, saved io.Reader) (*Server, error) {
	return nil, errors.New("folders cannot be shared yet")
}

// Receive takes a message from the guest, which is good only during the call.
func (s *Server) Receive(message []byte) {}

// Freeze comes once the guest's programs are frozen. Its kernel may still make requests.
func (s *Server) Freeze() {}

// Drain comes once the guest sends no more. It returns when every request has been answered,
// and the server then sends nothing until Thaw.
func (s *Server) Drain() {}

// Save writes what a later Server needs to carry on. It comes after Drain or New, and can be repeated.
func (s *Server) Save(w io.Writer) error { return nil }

// Thaw comes when the guest's kernel runs again, just before its programs do.
func (s *Server) Thaw() {}
