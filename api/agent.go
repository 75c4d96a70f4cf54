package api

// AgentChoice is the part of a CreateRequest that is about agent images.
type AgentChoice struct {
	Agent      string `json:"agent,omitempty" doc:"In place of image: claude-code, pi or codex."`
	Base       string `json:"base,omitempty" doc:"The image that the agent is installed on; lab by default."`
	Rebuild    bool   `json:"rebuild,omitempty" doc:"If the image is out of date, build it again first."`
	UseCurrent bool   `json:"use_current,omitempty" doc:"If the image is out of date, use it as it is."`
}
