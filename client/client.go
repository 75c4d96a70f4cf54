// Package client is Lull's Go SDK. A failure that the host reports is an *api.Error.
//
//	c := client.New(client.Options{})
//	defer c.Close()
//	sandbox, err := c.Create(ctx, api.CreateRequest{Name: "demo"})
//	result, err := c.Run(ctx, "demo", "uname", "-a")
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"syscall"

	"lull/api"
	"lull/internal/home"
	"lull/internal/unixsock"
)

// Options says which host a Client talks to. The zero value finds or starts the
// host of the default store.
type Options struct {
	// Home is the store. By default it is $LULL_HOME, or lull in the user's data folder.
	Home string
	// Program is the lull command, with which a host is started. By default it is
	// found on PATH.
	Program string
	// Dial, if set, makes every connection, and the other options are not used.
	Dial func(context.Context) (net.Conn, error)
}

// Client talks to one host. Its methods may be called concurrently.
type Client struct{ http *http.Client }

// New returns a client. It connects when first used.
func New(opts Options) *Client {
	dial := opts.Dial
	if dial == nil {
		dial = opts.dialLocal
	}
	return &Client{&http.Client{Transport: retrying{&http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			unixsock.Widen(conn)
			return conn, err
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
	}}}}
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (o Options) dialLocal(ctx context.Context) (net.Conn, error) {
	h, err := home.Default()
	if o.Home != "" {
		h, err = home.At(o.Home)
	}
	if err != nil {
		return nil, err
	}
	conn, err := unixsock.Dial(ctx, "unix", h.Socket())
	if unixsock.IsAbsent(err) {
		if o.Program == "" {
			o.Program = "lull"
		}
		start := exec.CommandContext(ctx, o.Program, "host", "start")
		start.Env = append(start.Environ(), "LULL_HOME="+string(h))
		if output, err := start.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("start the host: %w: %s", err, bytes.TrimSpace(output))
		}
		conn, err = unixsock.Dial(ctx, "unix", h.Socket())
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// retrying sends a request again if it met a host that was stopping, and so was
// not carried out. A Unix socket is reset only when its peer left data unread.
type retrying struct{ *http.Transport }

func (t retrying) RoundTrip(req *http.Request) (*http.Response, error) {
	const tries = 5
	for try := 1; ; try++ {
		res, err := t.Transport.RoundTrip(req)
		unread := errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
		spent := req.Body != nil && req.Body != http.NoBody && req.GetBody == nil
		if try == tries || spent || !unread && (err != nil || res.StatusCode != http.StatusServiceUnavailable) {
			return res, err
		}
		if err == nil {
			_ = res.Body.Close()
		}
		if req.GetBody != nil {
			req = req.Clone(req.Context())
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

const baseURL = "http://lull/v1"

// open makes a request and returns the body of a successful answer. What it sends is
// in's bytes if that is a reader, and otherwise its JSON.
func (c *Client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body io.Reader
	if r, isReader := in.(io.Reader); isReader {
		body = upload{r}
	} else if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(ctx, method, baseURL+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("TE", "trailers")
	res, err := c.http.Do(req)
	if err != nil {
		return nil, transportError(err)
	}
	if res.StatusCode >= http.StatusBadRequest {
		return nil, responseError(res)
	}
	return answer{res}, nil
}

// upload is a body that is sent in large pieces. Each piece wakes every process on its way.
type upload struct{ io.Reader }

func (u upload) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{u.Reader}, make([]byte, 1<<20))
}

// answer is a body that ends with the error of a stream that failed part way.
type answer struct{ res *http.Response }

func (a answer) Close() error { return a.res.Body.Close() }

func (a answer) Read(p []byte) (int, error) {
	n, err := a.res.Body.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, transportError(err)
	}
	if text, _ := url.QueryUnescape(a.res.Trailer.Get(api.ErrorTrailer)); text != "" {
		failure := new(api.Error)
		return n, cmp.Or[error](json.Unmarshal([]byte(text), failure), failure)
	}
	return n, io.EOF
}

// copy writes the answer to a GET to w.
func (c *Client) copy(ctx context.Context, w io.Writer, path string) error {
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	_, err = io.Copy(w, body)
	return err
}

func responseError(res *http.Response) error {
	defer func() { _ = res.Body.Close() }()
	failure := new(api.Error)
	if json.NewDecoder(res.Body).Decode(failure) != nil || failure.Code == "" {
		return api.Errorf(api.CodeInternal, "the host answered %s", res.Status)
	}
	return failure
}

// transportError drops the URL, which means nothing on a Unix socket.
func transportError(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return api.Errorf(api.CodeHostGone, "the host went away before it finished answering").WithHint("lull ls")
	}
	return err
}

// call makes a request whose answer is JSON.
func call[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(data, &out)
	return out, err
}

// segment makes text one part of a path. Text that a path cannot carry becomes a
// name that nothing has.
func segment(text string) string {
	if text == "" || text == "." || text == ".." {
		text = "'" + text + "'"
	}
	return "/" + url.PathEscape(text)
}
