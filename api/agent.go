package api

// AgentChoice is the part of a CreateRequest that is about agent images.
type AgentChoice struct {
	Agent      string `json:"agent,omitempty" doc:"In place of image: one that GET /v1/agents lists."`
	Base       string `json:"base,omitempty" doc:"The image that the agent is installed on; lab by default."`
	Rebuild    bool   `json:"rebuild,omitempty" doc:"If the image is out of date, build it again first."`
	UseCurrent *bool  `json:"use_current,omitempty" doc:"Whether an image that is out of date is used as it is. True by default; if false, the call fails with out_of_date."`
}

// Agent is a coding agent that Lull can make an image of.
type Agent struct {
	Name      string   `json:"name" doc:"Also the name of its image on lab."`
	About     string   `json:"about"`
	Providers []string `json:"providers" doc:"Those whose API keys it can use."`
	Logins    []string `json:"logins" doc:"The providers whose subscription logins it can use."`
	Ready     bool     `json:"ready" doc:"Whether its image on lab has been built."`
	Accounts  []string `json:"accounts" doc:"The accounts that it can use."`
	Account   string   `json:"account" doc:"The one that a new sandbox would get; empty if one must be added or chosen."`
	Skipped   []string `json:"skipped,omitempty" doc:"The files that were chosen for it and cannot be carried in, each with the reason."`
}
