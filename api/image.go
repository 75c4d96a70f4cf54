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
	Digest  string      `json:"digest,omitempty" doc:"That of a pulled image's manifest for this platform."`

	// Only in lists.
	UsedBy     []string `json:"used_by,omitempty" doc:"The sandboxes that need this build."`
	OutOfDate  string   `json:"out_of_date,omitempty" doc:"Why an agent image should be built again."`
	Superseded bool     `json:"superseded,omitempty" doc:"Its name now stands for a newer build."`
	Removed    bool     `json:"removed,omitempty" doc:"Its name was removed, and it is kept while it is needed."`
}

// ImageCache sums up the cached steps of Dockerfiles.
type ImageCache struct {
	Steps int   `json:"steps"`
	Bytes int64 `json:"bytes" doc:"Of the layers that no image has too."`
}

// ImagesFreed sums up a removal or a prune.
type ImagesFreed struct {
	Removed []Image `json:"removed" doc:"The builds that are gone."`
	Kept    []Image `json:"kept,omitempty" doc:"The builds of a removed image that are still needed."`
	Steps   int     `json:"steps" doc:"How many cached steps are gone."`
	Bytes   int64   `json:"bytes"`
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
