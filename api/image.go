package api

import "time"

// Image is one build of an image. A build never changes.
type Image struct {
	Name    string      `json:"name"`
	Build   string      `json:"build"`
	Kind    ImageKind   `json:"kind"`
	Bytes   int64       `json:"bytes"`
	BuiltAt time.Time   `json:"built_at"`
	Config  ImageConfig `json:"config"`
	Agent   string      `json:"agent,omitempty" doc:"The agent that it holds."`
}

// ImageKind says where an image came from.
type ImageKind string

// The kinds.
const (
	ImageBuiltIn  ImageKind = "built_in"
	ImageAgent    ImageKind = "agent"
	ImagePulled   ImageKind = "pulled"
	ImageImported ImageKind = "imported"
	ImageBuilt    ImageKind = "built"
	ImageTemplate ImageKind = "template"
	// ImageStep is a cached step of a Dockerfile. It has no name.
	ImageStep ImageKind = "step"
)

// ImageConfig is what an image says of its commands. Its JSON is part of the store's format.
type ImageConfig struct {
	Env        []string `json:"env,omitempty" doc:"Each is NAME=VALUE."`
	User       string   `json:"user,omitempty"`
	Workdir    string   `json:"workdir,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Shell      []string `json:"shell,omitempty"`
}
