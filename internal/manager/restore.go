package manager

import "errors"

func (op *operation) restore() error {
	err := op.launch("wake", op.manager.Engine.Restore)
	// While the saved memory stands, the machine is only a copy of it.
	if err != nil && op.manager.Engine.Facts(op.sandbox.id).Saved {
		return errors.Join(err, op.kill())
	}
	return err
}
