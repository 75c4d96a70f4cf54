// Package server is the HTTP API over a manager.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"lull/api"
	"lull/internal/manager"
)

// Host is the process that serves the API.
type Host interface {
	// Admit lets in a request that is more than a look, and keeps the host up until
	// release is called. It fails, once a new host can start, if this one is stopping.
	Admit() (release func(), err error)
	// Status describes the process. The server adds the sandboxes.
	Status() api.HostStatus
	// Stop hibernates everything. The process exits after its last reply.
	Stop() api.HostStopped
}

type server struct {
	manager *manager.Manager
	host    Host
	mux     *http.ServeMux
	api     huma.API
}

// New returns the API's handler. Each request's context must come from WithActor.
func New(m *manager.Manager, host Host) http.Handler {
	huma.NewError = newValidationError
	huma.DefaultArrayNullable = false
	config := huma.DefaultConfig("Lull", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "/v1/openapi", "", "", nil
	s := &server{manager: m, host: host, mux: http.NewServeMux()}
	s.api = humago.New(s.mux, config)
	s.routeSandboxes()
	s.routeExec()
	s.routeProcesses()
	s.routeSessions()
	s.routeSSH()
	s.routeFiles()
	s.routeStreams()
	s.routeNetwork()
	s.routeHost()
	s.routeImages()
	s.routeBuilds()
	s.routeSecrets()
	s.routeAccounts()
	s.routeProjects()
	s.routeConversation()
	s.routeUsage()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, api.Errorf(api.CodeNotFound, "there is no call %s %.100s", r.Method, r.URL.Path).WithHint("GET /v1/openapi.json lists the calls"))
	})
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Every body is JSON, whatever a tool such as curl calls it.
	r.Header.Set("Content-Type", "application/json")
	if !isLook(r) {
		release, err := s.host.Admit()
		if err != nil {
			w.Header().Set("Connection", "close")
			writeError(w, err)
			return
		}
		defer release()
	}
	s.mux.ServeHTTP(w, r)
}

// isLook reports whether a request only looks, and so is no activity. The GETs
// that are more are those that need the guest or wait for something to happen.
func isLook(r *http.Request) bool {
	_, call, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/sandboxes/"), "/")
	steps := strings.Split(call, "/")
	waits := r.URL.Path == "/v1/events" || call == "wait" || call == "network/events" || call == "messages/events" || steps[0] == "processes" && len(steps) == 3 && (steps[2] == "wait" || r.URL.Query().Get("follow") == "true")
	needsGuest := slices.Contains([]string{"exec", "attach", "files", "ssh"}, steps[0])
	return r.Method == http.MethodGet && !needsGuest && !waits
}

type actorKey struct{}

// WithActor names whoever makes the requests under ctx, for the history.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

func actorOf(ctx context.Context) string {
	actor, _ := ctx.Value(actorKey{}).(string)
	return actor
}

type reply[T any] struct{ Body T }

// maxBody bounds a request, the input of a buffered command included.
const maxBody = 16 << 20

// route registers a call that answers with JSON.
func route[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	op.MaxBodyBytes = maxBody
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, asFailure(err)
		}
		return &reply[Out]{out}, nil
	})
}

func call(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: "/v1" + path, Summary: summary}
}

// schemaOf returns the document's schema for T.
func schemaOf[T any](s *server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// failure is an api.Error as huma wants it.
type failure struct {
	Code    api.Code `json:"code"`
	Message string   `json:"message"`
	Hint    string   `json:"hint"`
	status  int
}

func (f *failure) Error() string  { return f.Message }
func (f *failure) GetStatus() int { return f.status }

var statuses = map[api.Code]int{
	api.CodeInvalid:      http.StatusBadRequest,
	api.CodeNotFound:     http.StatusNotFound,
	api.CodeExists:       http.StatusConflict,
	api.CodeNeedsAccount: http.StatusConflict,
	api.CodeOutOfDate:    http.StatusConflict,
	api.CodeRefused:      http.StatusConflict,
	api.CodeNotRunnable:  http.StatusUnprocessableEntity,
	api.CodeHostGone:     http.StatusBadGateway,
	api.CodeWrongState:   http.StatusConflict,
	api.CodeCanceled:     http.StatusConflict,
	api.CodeTimeout:      http.StatusGatewayTimeout,
	api.CodeNoSpace:      http.StatusInsufficientStorage,
	api.CodeNoMemory:     http.StatusInsufficientStorage,
	api.CodeUnsupported:  http.StatusNotImplemented,
	api.CodeHostStopping: http.StatusServiceUnavailable,
	api.CodeInternal:     http.StatusInternalServerError,
}

func asFailure(err error) *failure {
	e := api.AsError(err)
	if e.Code == api.CodeInternal && e.Hint == "" {
		e.Hint = "lull doctor"
	}
	return &failure{Code: e.Code, Message: e.Message, Hint: e.Hint, status: statuses[e.Code]}
}

const seeDocument = "GET /v1/openapi.json describes the call"

func newValidationError(status int, message string, details ...error) huma.StatusError {
	for _, detail := range details {
		// The offending value is left out: it may be large.
		if d, ok := errors.AsType[*huma.ErrorDetail](detail); ok {
			message += "; " + d.Location + ": " + d.Message
		}
	}
	f := &failure{Code: api.CodeInvalid, Message: message, Hint: seeDocument, status: status}
	if status == http.StatusUnprocessableEntity {
		f.status = http.StatusBadRequest
	} else if status >= http.StatusInternalServerError {
		f.Code = api.CodeInternal
	}
	return f
}

func writeError(w http.ResponseWriter, err error) {
	f := asFailure(err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(f)
}
