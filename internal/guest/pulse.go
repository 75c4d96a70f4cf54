package guest

import "lull/internal/link"

type outputWatch struct{}

func (w *outputWatch) note(data []byte) {}

func takePulse() *link.Pulse { return &link.Pulse{} }
