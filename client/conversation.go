package client

import (
	"context"
	"fmt"
	"net/http"

	"lull/api"
)

// Send starts or wakes a sandbox, and submits a message to its agent or another session's program.
// Once it is recorded there is no error: its state says what became of it.
func (c *Client) Send(ctx context.Context, name string, req api.SendRequest) (api.Exchange, error) {
	return call[api.Exchange](ctx, c, http.MethodPost, sandboxPath(name)+"/messages", req)
}

// Conversation returns a sandbox's messages and replies after the given id, the oldest first.
func (c *Client) Conversation(ctx context.Context, name string, after int64) ([]api.Message, error) {
	return call[[]api.Message](ctx, c, http.MethodGet, fmt.Sprint(sandboxPath(name), "/messages?after=", after), nil)
}

// FollowConversation delivers the same, then each message that comes or changes, until the sandbox is deleted.
func (c *Client) FollowConversation(ctx context.Context, name string, after int64) (*Subscription[api.Message], error) {
	return subscribe[api.Message](ctx, c, fmt.Sprint(sandboxPath(name), "/messages/events?after=", after))
}
