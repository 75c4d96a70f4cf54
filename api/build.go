package api

// BuildRequest asks for an image to be built from a Dockerfile.
type BuildRequest struct {
	Name       string            `json:"name" doc:"The image's."`
	Dockerfile string            `json:"dockerfile" doc:"Its text."`
	Args       map[string]string `json:"args,omitempty" doc:"Values for its ARGs."`
	Target     string            `json:"target,omitempty" doc:"The stage to build. By default, the last."`
	NoCache    bool              `json:"no_cache,omitempty" doc:"Run every step again."`

	Network   NetworkMode `json:"network,omitempty" doc:"What the steps may reach. By default, the setting defaults.network."`
	Allow     []string    `json:"allow,omitempty"`
	Deny      []string    `json:"deny,omitempty"`
	CPUs      *int        `json:"cpus,omitempty"`
	MemoryMiB *int        `json:"memory_mib,omitempty"`

	For *CreateRequest `json:"for,omitempty" doc:"A sandbox that the image is for. It is not made, but nothing is built if its name is taken or its options are wrong."`
}

// BuildEvent is news of a build. It has one of Preparing, Step, Output and Image.
type BuildEvent struct {
	Preparing string `json:"preparing,omitempty" doc:"An image that must first be pulled or made."`
	Step      string `json:"step,omitempty" doc:"A step that begins."`
	Line      int    `json:"line,omitempty" doc:"The step's line in the Dockerfile."`
	Cached    bool   `json:"cached,omitempty" doc:"The step need not run."`
	Output    string `json:"output,omitempty" doc:"Text from the step, with no control sequences but colours."`
	Image     *Image `json:"image,omitempty" doc:"The result, which comes last."`
}

// The limits of a build, and the least memory that its steps get by default.
const (
	MaxDockerfileBytes = 1 << 20
	MaxContextBytes    = 4 << 30
	MaxContextFiles    = 250_000
	BuildMemoryMiB     = 2048
)

// ErrLongDockerfile refuses a Dockerfile of over MaxDockerfileBytes.
var ErrLongDockerfile = Errorf(CodeInvalid, "the Dockerfile is over 1 MiB").WithHint("put large text in a file, and COPY that")
