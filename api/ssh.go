package api

// SSHProtocol is what a request for an SSH connection asks to upgrade to.
const SSHProtocol = "ssh"

// SSHHostAlias is the name under which the store's known_hosts file lists its host key.
const SSHHostAlias = "lull"

// SSHOptions is the query of a request for an SSH connection. A session with a terminal is
// always guarded; these are for one without, whose output the client shows to a person.
type SSHOptions struct{ GuardStdout, GuardStderr bool }

// ImageUser, as an SSH user, stands for the one that the sandbox's image names, or else root.
const ImageUser = "default"
