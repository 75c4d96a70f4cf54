package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"lull/api"
	"lull/internal/tree"
)

// A path in a sandbox is absolute, or under /workspace. These calls wake or start the sandbox.

// FileOptions is for the calls that make files.
type FileOptions struct {
	// User, as USER[:GROUP], owns what is made. By default root does.
	User string
	// Mode is in octal, such as "755". Copies and archives have their own.
	Mode string
	// Follow copies what the source leads to, if that is a link.
	Follow bool
}

// filesPath takes the query as names and values, and leaves out the empty ones.
func filesPath(name, call, path string, query ...string) string {
	values := url.Values{"path": {path}}
	for i := 0; i < len(query); i += 2 {
		if query[i+1] != "" {
			values.Set(query[i], query[i+1])
		}
	}
	return sandboxPath(name) + "/files" + call + "?" + values.Encode()
}

// ListFiles describes what is in a folder, by name.
func (c *Client) ListFiles(ctx context.Context, name, path string) ([]api.File, error) {
	return call[[]api.File](ctx, c, http.MethodGet, filesPath(name, "", path), nil)
}

// StatFile describes a file, a folder or, unless follow is set, a link.
func (c *Client) StatFile(ctx context.Context, name, path string, follow bool) (api.File, error) {
	return call[api.File](ctx, c, http.MethodGet, filesPath(name, "/stat", path, "follow", strconv.FormatBool(follow)), nil)
}

// ReadFile opens a file. The caller must close it.
func (c *Client) ReadFile(ctx context.Context, name, path string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, filesPath(name, "/content", path), nil)
}

// WriteFile makes or replaces a file, whole or not at all, and makes the folders above it.
func (c *Client) WriteFile(ctx context.Context, name, path string, contents io.Reader, opts FileOptions) (api.File, error) {
	return call[api.File](ctx, c, http.MethodPut, filesPath(name, "/content", path, "user", opts.User, "mode", opts.Mode), contents)
}

// MakeFolder makes a folder and those above it, if they are missing.
func (c *Client) MakeFolder(ctx context.Context, name, path string, opts FileOptions) (api.File, error) {
	return call[api.File](ctx, c, http.MethodPost, filesPath(name, "/mkdir", path, "user", opts.User, "mode", opts.Mode), nil)
}

// MoveFile renames a file or folder, replacing a file that is in the way.
func (c *Client) MoveFile(ctx context.Context, name, from, to string) (api.File, error) {
	if err := checkText(nil, []string{from, to}); err != nil {
		return api.File{}, err
	}
	return call[api.File](ctx, c, http.MethodPost, sandboxPath(name)+"/files/move", api.MoveRequest{From: from, To: to})
}

// RemoveFile removes a file, a link or an empty folder, or if recursive any folder.
func (c *Client) RemoveFile(ctx context.Context, name, path string, recursive bool) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, filesPath(name, "", path, "recursive", strconv.FormatBool(recursive)), nil)
	return err
}

// WatchFiles subscribes to the changes to a file or in a folder. Nothing that happens
// after it returns is missed.
func (c *Client) WatchFiles(ctx context.Context, name, path string, recursive bool) (*Subscription[api.FileChange], error) {
	return subscribe[api.FileChange](ctx, c, filesPath(name, "/watch", path, "recursive", strconv.FormatBool(recursive)))
}

// ReadArchive opens a tar of a file or folder. The caller must close it, and must not
// trust the names in it.
func (c *Client) ReadArchive(ctx context.Context, name, path string, opts FileOptions) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, filesPath(name, "/archive", path, "follow", strconv.FormatBool(opts.Follow)), nil)
}

// WriteArchive extracts a tar into a folder.
func (c *Client) WriteArchive(ctx context.Context, name, folder string, tar io.Reader, opts FileOptions) (api.Copied, error) {
	return call[api.Copied](ctx, c, http.MethodPut, filesPath(name, "/archive", folder, "user", opts.User), tar)
}

// CopyIn copies a local file or folder into a sandbox, placing it as cp would.
func (c *Client) CopyIn(ctx context.Context, name, local, path string, opts FileOptions) (api.Copied, error) {
	source, err := tree.Open(local, opts.Follow)
	if err != nil {
		return api.Copied{}, err
	}
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := errors.Join(source.Pack(w), source.Close())
		packed <- err
		w.CloseWithError(err)
	}()
	copied, err := call[api.Copied](ctx, c, http.MethodPut, filesPath(name, "/archive", path, "user", opts.User, "top", tree.Top(local)), r)
	_ = r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		err = packErr
	}
	return copied, err
}

// CopyOut copies a file or folder out of a sandbox, placing it as cp would. Whatever the
// guest sends, nothing outside local changes, and nothing is setuid or a device.
func (c *Client) CopyOut(ctx context.Context, name, path, local string, opts FileOptions) (api.Copied, error) {
	tar, err := c.ReadArchive(ctx, name, path, opts)
	if err != nil {
		return api.Copied{}, err
	}
	defer func() { _ = tar.Close() }()
	tally, err := tree.Unpack(tar, local, tree.Options{Top: tree.Top(path)})
	return api.Copied(tally), err
}
