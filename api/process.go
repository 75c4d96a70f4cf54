package api

import "time"

// ProcessRequest starts a named process, which runs on with nobody listening.
type ProcessRequest struct {
	Name      string            `json:"name,omitempty" doc:"By default, the program's own name, numbered if that is taken."`
	Argv      []string          `json:"argv,omitempty" doc:"With a terminal, the user's shell by default."`
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty" doc:"USER[:GROUP], by name or number. By default the image's, or else root."`
	Workdir   string            `json:"workdir,omitempty" doc:"By default the image's, or else /workspace."`
	Restart   Restarts          `json:"restart,omitempty" enum:"no,on-failure,always,unless-stopped" doc:"no by default."`
	KeepAwake bool              `json:"keep_awake,omitempty" doc:"Never let the sandbox doze by itself while this runs."`
	Terminal  *TerminalSize     `json:"terminal,omitempty" doc:"Makes it a terminal session, 80 by 24 unless given."`
}

// Restarts is a restart policy.
type Restarts string

// The restart policies. The last two also start a process at each start of its sandbox.
const (
	RestartNo            Restarts = "no"
	RestartOnFailure     Restarts = "on-failure"
	RestartAlways        Restarts = "always"
	RestartUnlessStopped Restarts = "unless-stopped"
)

// RestartPolicies lists them.
var RestartPolicies = []Restarts{RestartNo, RestartOnFailure, RestartAlways, RestartUnlessStopped}

// Process is a named process. One with a terminal is a session.
type Process struct {
	Name      string        `json:"name"`
	Argv      []string      `json:"argv" doc:"Empty for the user's shell."`
	User      string        `json:"user,omitempty"`
	Workdir   string        `json:"workdir,omitempty"`
	Restart   Restarts      `json:"restart"`
	KeepAwake bool          `json:"keep_awake"`
	State     ProcessState  `json:"state" enum:"starting,running,restarting,exited,killed,stopped"`
	PID       int           `json:"pid,omitempty" doc:"In the sandbox."`
	ExitCode  *int          `json:"exit_code,omitempty" doc:"Of its last run to end."`
	Restarts  int           `json:"restarts" doc:"Since the sandbox started."`
	Terminal  *TerminalSize `json:"terminal,omitempty"`
	Viewers   int           `json:"viewers,omitempty"`
	StartedAt time.Time     `json:"started_at,omitzero"`
	EndedAt   time.Time     `json:"ended_at,omitzero"`
}

// ProcessState is where a process is in its life. One that dozes with its sandbox is
// still running.
type ProcessState string

// The states of a process.
const (
	ProcessStarting   ProcessState = "starting"
	ProcessRunning    ProcessState = "running"
	ProcessRestarting ProcessState = "restarting" // waiting to be started again
	ProcessExited     ProcessState = "exited"
	ProcessKilled     ProcessState = "killed"
	ProcessStopped    ProcessState = "stopped" // with its sandbox
)

// Alive reports whether a process runs, or soon will.
func (s ProcessState) Alive() bool {
	return s == ProcessStarting || s == ProcessRunning || s == ProcessRestarting
}

// MaxProcesses is how many named processes a sandbox has at most, sessions included.
const MaxProcesses = 64

// KillRequest ends a process.
type KillRequest struct {
	Signal int `json:"signal,omitempty" minimum:"0" maximum:"64" doc:"Only send it this signal. Its restart policy then still holds."`
}

// Screen is what a session shows, as text.
type Screen struct {
	Session    string    `json:"session"`
	Cols       uint16    `json:"cols"`
	Rows       uint16    `json:"rows"`
	Text       string    `json:"text"`
	Scrollback string    `json:"scrollback,omitempty" doc:"The lines above it, if they were asked for."`
	Live       bool      `json:"live" doc:"False for a saved screen."`
	SavedAt    time.Time `json:"saved_at" doc:"When it was last seen to change."`
}

// AttachRequest is the first message, in text, on an attach WebSocket.
type AttachRequest struct {
	Session      string          `json:"session,omitempty" doc:"By default the image's own if that runs, or else the newest that runs, or else the image's own, started."`
	Start        *ProcessRequest `json:"start,omitempty" doc:"Start this as a new session, and miss none of its output."`
	Terminal     TerminalSize    `json:"terminal,omitzero"`
	ReadOnly     bool            `json:"read_only,omitempty" doc:"Neither type nor resize."`
	NoScrollback bool            `json:"no_scrollback,omitempty"`
}
