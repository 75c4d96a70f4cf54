package link

import "time"

// Pulse is what a guest can see of its own work. That it answers at all shows that it is well.
type Pulse struct {
	// CPU is the time that its programs have used since the boot.
	CPU time.Duration `json:"cpu"`
	// Commands names a few of those in flight that do not merely wait for input.
	Commands []string `json:"commands,omitempty"`
	// These say how long ago a command last ended, and a terminal last showed something.
	SinceCommand *time.Duration `json:"since_command,omitempty"`
	SinceOutput  *time.Duration `json:"since_output,omitempty"`
}

// MaxPulseCommands bounds Pulse.Commands.
const MaxPulseCommands = 8
