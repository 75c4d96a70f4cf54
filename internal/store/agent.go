package store

import "lull/api"

// Agent is what a build says of the agent in it. Its JSON is part of the store's format.
type Agent struct {
	Name string `json:"name"`
	// Session is what `up` attaches to.
	Session api.ProcessRequest `json:"session"`
	// State lists the folders that are on the state disk. ~ is the home of the image's user.
	State []string `json:"state"`
	// Recipe is the hash of how it was installed, and BaseBuild is on what.
	Recipe    string `json:"recipe,omitempty"`
	BaseBuild string `json:"base_build,omitempty"`
}
