package server

import (
	"io"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"lull/api"
	"lull/internal/server/ssh"
)

func (s *server) routeSSH() {
	op := call("ssh", http.MethodGet, "/sandboxes/{name}/ssh", "Turn the connection into one to the sandbox's SSH server")
	op.Description = "Send Connection: Upgrade and Upgrade: ssh. It wakes or starts the sandbox. Any of its users is let in with no password or key."
	const guards = "Filter this output even in a session with no terminal."
	op.Parameters = []*huma.Param{
		{Name: "name", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}},
		{Name: "guard_stdout", In: "query", Description: guards, Schema: &huma.Schema{Type: huma.TypeBoolean}},
		{Name: "guard_stderr", In: "query", Description: guards, Schema: &huma.Schema{Type: huma.TypeBoolean}},
	}
	op.Responses = map[string]*huma.Response{"101": {Description: "Switching Protocols"}}
	s.api.OpenAPI().AddOperation(&op)
	identity := &ssh.Identity{Home: s.manager.Home}
	s.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		if err := s.serveSSH(w, r, identity); err != nil {
			writeError(w, err)
		}
	})
}

// serveSSH returns an error only while it can still be answered in HTTP.
func (s *server) serveSSH(w http.ResponseWriter, r *http.Request, identity *ssh.Identity) error {
	if r.Header.Get("Upgrade") != api.SSHProtocol {
		return api.Errorf(api.CodeInvalid, "this call needs the header Upgrade: %s", api.SSHProtocol).WithHint(seeDocument)
	}
	key, err := identity.Key()
	if err != nil {
		return err
	}
	visit, err := s.manager.Visit(r.Context(), r.PathValue("name"), actorOf(r.Context()))
	if err != nil {
		return err
	}
	defer visit.Close()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// A failure shows in the handshake.
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+api.SSHProtocol+"\r\n\r\n")
	opts := api.SSHOptions{GuardStdout: r.URL.Query().Get("guard_stdout") == "true", GuardStderr: r.URL.Query().Get("guard_stderr") == "true"}
	ssh.Serve(r.Context(), hijacked{conn, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), conn)}, key, visit, opts)
	return nil
}

// hijacked is a connection that starts with what the HTTP server had read ahead.
type hijacked struct {
	net.Conn
	input io.Reader
}

func (h hijacked) Read(p []byte) (int, error) { return h.input.Read(p) }
