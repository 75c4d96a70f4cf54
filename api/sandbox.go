package api

import "time"

// Sandbox is all that is known about one sandbox.
type Sandbox struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	State   State  `json:"state"`
	Reason  string `json:"reason" doc:"Why it entered this state."`
	Error   string `json:"error,omitempty" doc:"What went wrong, if the last operation failed."`
	Actions []Verb `json:"actions" doc:"The verbs that would change its state now, the way back first."`

	Image      string      `json:"image"`
	ImageBuild string      `json:"image_build,omitempty" doc:"The build of the image under its disk; empty until it has a disk."`
	Engine     string      `json:"engine"`
	Workspace  string      `json:"workspace" doc:"The host folder at /workspace; empty if isolated."`
	Branch     string      `json:"branch,omitempty" doc:"The branch that it was given, if it is a fork with a checkout of its own."`
	ForkOf     string      `json:"fork_of,omitempty" doc:"The id of the sandbox that it is a fork of."`
	Isolated   bool        `json:"isolated"`
	Network    NetworkMode `json:"network"`
	Ports      []Port      `json:"ports"`
	Sharing
	Secrets []string `json:"secrets" doc:"The secrets that it has been granted."`
	Account string   `json:"account" doc:"Its account; empty if it has none."`

	CPUs          int               `json:"cpus"`
	MemoryMiB     int               `json:"memory_mib"`
	DiskMiB       int               `json:"disk_mib,omitempty"`
	Idle          string            `json:"idle,omitempty" doc:"Its own idle.hibernate_after."`
	ShutdownAfter string            `json:"shutdown_after,omitempty" doc:"Its own idle.shutdown_after."`
	Env           map[string]string `json:"env,omitempty"`
	Command       []string          `json:"command,omitempty" doc:"The main command, whose exit ends a run."`
	ExitCode      *int              `json:"exit_code,omitempty" doc:"The main command's, once it has ended."`
	Limits        Limits            `json:"limits"`

	SSHAgent     bool   `json:"ssh_agent" doc:"Whether its programs may use the host's SSH agent."`
	SSHAgentNote string `json:"ssh_agent_note,omitempty" doc:"Why they cannot, though they may."`

	Liveness
	Agent *AgentStatus `json:"agent,omitempty"`
	Upgrade

	Sessions    int   `json:"sessions" doc:"How many terminal sessions are alive."`
	MemoryBytes int64 `json:"memory_bytes" doc:"Host memory held now."`
	DiskBytes   int64 `json:"disk_bytes" doc:"Its changes to the image, and its saved memory."`

	CreatedAt time.Time `json:"created_at"`
	ChangedAt time.Time `json:"changed_at" doc:"When it entered this state."`
}

// Limits says which of a sandbox's limits are in force.
type Limits struct {
	CPU       bool   `json:"cpu"`
	Memory    bool   `json:"memory"`
	Processes bool   `json:"processes"`
	Disk      bool   `json:"disk"`
	Note      string `json:"note,omitempty" doc:"Why a CPU, memory or process limit is not in force."`
	DiskNote  string `json:"disk_note,omitempty" doc:"Why the disk limit is not in force."`
}

// CreateRequest makes a sandbox. Every field has a default.
type CreateRequest struct {
	Name          string            `json:"name,omitempty" doc:"By default, the next free IMAGE-sandbox[-N]."`
	Image         string            `json:"image,omitempty"`
	Engine        string            `json:"engine,omitempty"`
	Workspace     string            `json:"workspace,omitempty" doc:"An absolute host path to share at /workspace. It is made if missing."`
	ProjectFolder bool              `json:"project_folder,omitempty" doc:"Share a folder of its own in the projects folder."`
	CPUs          *int              `json:"cpus,omitempty"`
	MemoryMiB     *int              `json:"memory_mib,omitempty"`
	DiskMiB       *int              `json:"disk_mib,omitempty"`
	Idle          string            `json:"idle,omitempty" doc:"How long it may idle before it dozes: a duration, or never."`
	ShutdownAfter string            `json:"shutdown_after,omitempty" doc:"How long before it is shut down, likewise."`
	Env           map[string]string `json:"env,omitempty"`
	Command       []string          `json:"command,omitempty"`
	Network       NetworkMode       `json:"network,omitempty" doc:"none, locked, standard or open; by default, the setting defaults.network."`
	Allow         []string          `json:"allow,omitempty" doc:"Rules, as in NetworkChange."`
	Deny          []string          `json:"deny,omitempty"`
	SSHAgent      bool              `json:"ssh_agent,omitempty" doc:"Let its programs list and sign with the keys in the host's SSH agent."`
	Entrypoint    bool              `json:"entrypoint,omitempty" doc:"Run the image's ENTRYPOINT as the main command, with command in place of its CMD."`
	Start         *bool             `json:"start,omitempty" doc:"True by default."`
	Prepare       bool              `json:"prepare,omitempty" doc:"Build the image now, even if the sandbox is not started."`
	AgentChoice
	Sharing
	Access
}

// SetRequest changes the fields that it holds.
type SetRequest struct {
	Name      *string `json:"name,omitempty"`
	CPUs      *int    `json:"cpus,omitempty"`
	MemoryMiB *int    `json:"memory_mib,omitempty"`
	DiskMiB   *int    `json:"disk_mib,omitempty" doc:"0 is no limit."`

	Idle          *string `json:"idle,omitempty" doc:"A duration, never, or default to follow the setting."`
	ShutdownAfter *string `json:"shutdown_after,omitempty" doc:"Likewise."`
	WakeAt        *string `json:"wake_at,omitempty" doc:"An RFC 3339 time at which to wake or start it, or never."`

	Network  *NetworkMode `json:"network,omitempty"`
	SSHAgent *bool        `json:"ssh_agent,omitempty"`

	Local *[]string `json:"local,omitempty" doc:"Replaces the list of subfolders on the root disk."`
}

// SetResult is the changed sandbox, and when each change applies.
type SetResult struct {
	Sandbox
	Applies map[string]When `json:"applies" doc:"By the name of the request's field."`
}

// When is the moment at which a change takes effect.
type When string

// The moments.
const (
	Now          When = "now"
	NextStart    When = "next_start"
	RecordedOnly When = "recorded_only"
)

// Transition is one entry in a sandbox's history.
type Transition struct {
	Time   time.Time `json:"time"`
	From   State     `json:"from" doc:"Empty for the first entry."`
	To     State     `json:"to"`
	Reason string    `json:"reason"`
	Actor  string    `json:"actor"`
}

// Boot is one kept start or wake.
type Boot struct {
	Number       int       `json:"number" doc:"1 is the latest."`
	Kind         string    `json:"kind" enum:"start,wake"`
	Time         time.Time `json:"time"`
	Milliseconds float64   `json:"milliseconds"`
	OK           bool      `json:"ok"`
	Steps        []Step    `json:"steps"`
}

// Step is one timed part of a boot.
type Step struct {
	Name         string  `json:"name"`
	Milliseconds float64 `json:"milliseconds"`
	Error        string  `json:"error,omitempty"`
}
