package api

import "time"

// Point is a restore point: a sandbox's disks as they once were.
type Point struct {
	Name       string    `json:"name"`
	Memory     bool      `json:"memory" doc:"Whether it also holds the programs."`
	Before     string    `json:"before,omitempty" enum:"reset,rebuild,revert" doc:"What took it, if no user did. Only the last few of those are kept."`
	Image      string    `json:"image"`
	ImageBuild string    `json:"image_build"`
	Bytes      int64     `json:"bytes" doc:"Before any sharing of blocks."`
	TakenAt    time.Time `json:"taken_at"`
}

// PointRequest takes a restore point.
type PointRequest struct {
	Name   string `json:"name,omitempty" doc:"By default, the next of p1, p2 and so on."`
	Memory bool   `json:"memory,omitempty" doc:"Keep the programs too."`
}

// The limits on points.
const (
	MaxPoints = 100
	// OwnPointsKept is how many stay of those that a reset, a rebuild or a revert takes.
	OwnPointsKept = 3
)

// ReplaceOptions go with a reset, a rebuild or a revert.
type ReplaceOptions struct {
	NoPoint bool `query:"no_point" doc:"Free the present disk, and so do not let this be undone."`
}

// TemplateRequest makes an image of a sandbox's root disk.
type TemplateRequest struct {
	Name string `json:"name" minLength:"1"`
}
