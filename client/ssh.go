package client

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"lull/api"
)

// SSH wakes or starts a sandbox, and returns a connection to an SSH server for it, which
// lets in any of its users with no password or key. ctx has no hold on the result.
func (c *Client) SSH(ctx context.Context, name string, opts api.SSHOptions) (io.ReadWriteCloser, error) {
	url := fmt.Sprintf("%s/sandboxes%s/ssh?guard_stdout=%t&guard_stderr=%t", baseURL, segment(name), opts.GuardStdout, opts.GuardStderr)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", api.SSHProtocol)
	res, err := c.http.Do(req)
	if err != nil {
		return nil, transportError(err)
	}
	if conn, ok := res.Body.(io.ReadWriteCloser); ok && res.StatusCode == http.StatusSwitchingProtocols {
		return conn, nil
	}
	return nil, responseError(res)
}
