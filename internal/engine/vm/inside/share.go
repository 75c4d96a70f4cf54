package inside

import "errors"

// share is the guest's end of the shared folder.
type share struct{}

// mountShare mounts the folder on dir. send gives the keeper one message, and waits while the
// machine is being saved.
func mountShare(dir string, send func(parts ...[]byte) error) (*share, error) {
	return nil, errors.New("folders cannot be shared yet")
}

// receive takes a message from the keeper, which is good only during the call. It must not wait
// for a send, nor for anything that needs a later message.
func (s *share) receive(message []byte) {}

// thaw comes before the programs run again. shared is false if the keeper no longer has a folder.
func (s *share) thaw(shared bool) error { return nil }
