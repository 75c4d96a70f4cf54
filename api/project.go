package api

// ProjectSpec is what a lull.yaml says, tidied. A zero value leaves the matter to the defaults.
// Its JSON is part of the store's format.
type ProjectSpec struct {
	Name string `json:"name,omitempty"`
	ProjectImage

	CPUs      int `json:"cpus,omitempty"`
	MemoryMiB int `json:"memory_mib,omitempty"`
	DiskMiB   int `json:"disk_mib,omitempty"`

	Idle          string `json:"idle,omitempty"`
	ShutdownAfter string `json:"shutdown_after,omitempty"`

	Network NetworkMode `json:"network,omitempty"`
	Allow   []string    `json:"allow,omitempty"`
	Deny    []string    `json:"deny,omitempty"`
	Ports   []string    `json:"ports,omitempty" doc:"Each is GUEST or ADDR:PORT:GUEST."`
	Access
	SSHAgent bool `json:"ssh_agent,omitempty"`

	Isolated bool `json:"isolated,omitempty"`
	Sharing

	Env       map[string]string `json:"env,omitempty"`
	Processes []ProcessRequest  `json:"processes,omitempty" doc:"Sessions included."`
}

// ProjectImage is a project's choice of image.
type ProjectImage struct {
	Image      string `json:"image,omitempty"`
	Agent      string `json:"agent,omitempty"`
	Base       string `json:"base,omitempty"`
	Dockerfile string `json:"dockerfile,omitempty" doc:"A path from the top of the project's folder."`
	Context    string `json:"context,omitempty" doc:"The folder that the Dockerfile copies from, likewise."`
}

// Project is what the host remembers of a sandbox that was made from a lull.yaml, where no guest
// can write it. Its JSON is part of the store's format.
type Project struct {
	Sandbox string       `json:"sandbox,omitempty" readOnly:"true" doc:"The sandbox's id."`
	Folder  string       `json:"folder" doc:"The absolute path of the folder that holds the file, with no link in it."`
	Applied ProjectSpec  `json:"applied" doc:"The file as it was last applied."`
	Owned   []string     `json:"owned,omitempty" doc:"The rules, ports, secrets and local folders that the file added, and so may remove. Each is KEY VALUE."`
	Built   ProjectBuild `json:"built,omitzero"`
	Behind  string       `json:"behind,omitempty" doc:"The image and build that the sandbox had when the file chose another."`
}

// ProjectBuild is the last build of a project's Dockerfile.
type ProjectBuild struct {
	Build   string   `json:"build"`
	Sum     string   `json:"sum" doc:"The SHA-256 of the Dockerfile."`
	Sources []string `json:"sources,omitempty" doc:"The images that it names."`
}

// EnvChange changes the variables that every command of a sandbox gets.
type EnvChange struct {
	Unset []string          `json:"unset,omitempty"`
	Set   map[string]string `json:"set,omitempty"`
}

// DockerfileText is a Dockerfile to be read, and not built.
type DockerfileText struct {
	Dockerfile string `json:"dockerfile"`
}

// Onboarding says how far a store's first-run set-up has come.
type Onboarding struct {
	Image     string  `json:"image" doc:"The setting defaults.image."`
	Chosen    bool    `json:"chosen" doc:"Whether the user has set that."`
	Ready     bool    `json:"ready" doc:"Whether that image has been prepared."`
	Preparing []Event `json:"preparing" doc:"The last word of each image that is being prepared."`
}
