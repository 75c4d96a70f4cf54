package api

// AgentStatus is what a sandbox's coding agent last said of itself.
type AgentStatus struct {
	Name      string   `json:"name"`
	Connected bool     `json:"connected" doc:"Whether it is running, and ready to take a message."`
	Activity  Activity `json:"activity,omitempty"`
	Needs     string   `json:"needs,omitempty" doc:"What it is waiting for, in its own words."`
}
