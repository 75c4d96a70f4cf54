package server

import (
	"context"
	"io"
	"net/http"

	"lull/api"
)

// PartOfConversation is the part of a request that picks messages.
type PartOfConversation struct {
	Named
	After int64 `query:"after" minimum:"0" doc:"Leave out the messages up to this id."`
}

func (s *server) routeConversation() {
	const all = "/sandboxes/{name}/messages"
	m := s.manager
	send := call("send", http.MethodPost, all, "Start or wake a sandbox, and submit a message to its agent")
	send.DefaultStatus = http.StatusCreated
	route(s, send, func(ctx context.Context, in *struct {
		Named
		Body api.SendRequest
	}) (api.Exchange, error) {
		return m.Send(ctx, in.Name, in.Body, actorOf(ctx))
	})
	route(s, call("conversation", http.MethodGet, all, "List messages and replies, the oldest first"), func(_ context.Context, in *PartOfConversation) ([]api.Message, error) {
		return m.Conversation(in.Name, in.After)
	})
	follow := call("follow-conversation", http.MethodGet, all+"/events", "Follow messages as server-sent events; one comes again when it changes")
	stream(s, follow, eventStream, schemaOf[api.Message](s), func(ctx context.Context, in *PartOfConversation) (func(io.Writer) error, error) {
		each, err := m.FollowConversation(ctx, in.Name, in.After)
		return func(w io.Writer) error {
			return each(func(message api.Message) bool { return sendEvent(w, message) == nil })
		}, err
	})
}
