package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/splice"
)

// serve judges one request, by the configuration of the moment, and passes it on.
func (c *inspected) serve(w http.ResponseWriter, req *http.Request) {
	n, r, config := c.network, c.route, c.network.config.Load()
	release := n.requests.take()
	if release == nil {
		w.Header().Set("Retry-After", "1")
		c.refuse(w, req, http.StatusTooManyRequests, policy.Verdict{Reason: fmt.Sprintf("over the limit of %d requests at once", maxRequests)})
		return
	}
	defer release()
	v := n.rejudge(config, r)
	switch {
	case v.Access == policy.Refused:
		c.refuse(w, req, http.StatusForbidden, v)
		return
	case req.Host != "" && hostOf(req.Host) != r.host():
		c.refuse(w, req, http.StatusMisdirectedRequest, policy.Verdict{Reason: "the request is for another site than its connection"})
		return
	case req.Method == http.MethodConnect || req.Method == http.MethodTrace || req.URL.Opaque != "":
		c.refuse(w, req, http.StatusMethodNotAllowed, policy.Verdict{Reason: "tunnels and traces do not pass"})
		return
	case v.Access == policy.ReadOnly && !c.onlyReads(config, req):
		c.refuse(w, req, http.StatusForbidden, policy.Verdict{Reason: "open only for reading", Fix: v.Fix})
		return
	}
	if req.Header.Get("Upgrade") == "" {
		defer n.work.AwaitAnswer(r.hostPort())()
	}
	c.upstream.Do(func() { c.transport = c.newTransport(req) })
	var transport http.RoundTripper = c.transport
	if credentials := config.credentialsFor(r.name, r.port); len(credentials) > 0 && req.TLS != nil {
		transport = &swapper{c.transport, credentials, func(secret string) {
			n.Log.add(c.entry(req, policy.Verdict{Access: policy.Full, Reason: "sent with the secret " + secret}, nil))
		}}
	}
	// HTTP/2 always is.
	_ = http.NewResponseController(w).EnableFullDuplex()
	// A nil header is one that the server does not add.
	w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
	(&httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: transport, FlushInterval: -1, BufferPool: splice.Buffers, ErrorLog: silence,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if req.Context().Err() == nil {
				n.Log.add(c.entry(req, v, err))
			}
			explain(w, req, http.StatusBadGateway, fmt.Sprintf("cannot reach %s: %s", r.hostPort(), brief(err)))
		},
	}).ServeHTTP(w, req)
}

// rewrite leaves the request as the guest sent it.
func (c *inspected) rewrite(p *httputil.ProxyRequest) {
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User, p.Out.URL.RawQuery = "https", c.route.hostPort(), nil, p.In.URL.RawQuery
	if p.In.TLS == nil {
		p.Out.URL.Scheme = "http"
	}
	if c.transport.Proxy != nil {
		// The proxy goes where this says, so it must have the port that was judged.
		p.Out.Host = strings.TrimSuffix(p.Out.URL.Host, ":80")
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, sent := p.In.Header[name]; sent {
			p.Out.Header[name] = values
		}
	}
}

// maxJudgedBody bounds a body that is read to learn whether its request only reads.
const maxJudgedBody = 256 << 10

// onlyReads also takes from the request what could make a server see another in it.
func (c *inspected) onlyReads(config *Config, req *http.Request) bool {
	for name := range req.Header {
		if plain := strings.ReplaceAll(strings.ToLower(name), "_", "-"); strings.HasPrefix(plain, "x-") &&
			(strings.Contains(plain, "method") || strings.HasSuffix(plain, "-url") || strings.HasSuffix(plain, "-uri")) {
			delete(req.Header, name)
		}
	}
	if req.Header.Get("Upgrade") != "" || req.Method != http.MethodPost && req.ContentLength != 0 {
		return false
	}
	if req.Method == http.MethodPost {
		// A form can name another method.
		if kind := strings.ToLower(strings.Join(req.Header["Content-Type"], ",")); kind == "" || strings.Contains(kind, "form") || strings.Contains(kind, "multipart") {
			req.Header.Set("Content-Type", "application/json")
		}
	}
	return config.Policy.Reads(policy.Request{
		Host: c.route.host(), Port: c.route.port, Method: req.Method, Path: req.URL.EscapedPath(), Query: req.URL.RawQuery,
		JSON: func() []byte {
			body, err := io.ReadAll(io.LimitReader(req.Body, maxJudgedBody+1))
			if err != nil || len(body) > maxJudgedBody || req.Header["Content-Encoding"] != nil {
				return nil
			}
			req.Body = io.NopCloser(bytes.NewReader(body))
			return body
		},
	})
}

func (c *inspected) entry(req *http.Request, v policy.Verdict, err error) api.Verdict {
	e := c.route.entry(v, err)
	// A query often holds a secret.
	e.Protocol, e.Request = "http", fmt.Sprintf("%.20s %.200s", req.Method, req.URL.EscapedPath())
	return e
}

func (c *inspected) refuse(w http.ResponseWriter, req *http.Request, status int, v policy.Verdict) {
	e := c.entry(req, v, nil)
	c.network.Log.add(e)
	text := fmt.Sprintf("%s was refused at %s: %s", e.Request, c.route.host(), e.Reason)
	if e.Rule != "" {
		text += ". To allow it, on the host: " + AllowCommand(c.network.config.Load().Sandbox, e.Rule)
	}
	explain(w, req, status, text)
}

// AllowCommand returns the command that adds a rule.
func AllowCommand(sandbox, rule string) string {
	if strings.ContainsAny(rule, "*[") {
		rule = "'" + rule + "'"
	}
	return "lull net allow " + sandbox + " " + rule
}

// explain answers in the form that the program shows to its user: git shows text, and the
// clients of APIs one field or another.
func explain(w http.ResponseWriter, req *http.Request, status int, text string) {
	body, kind := []byte("lull: "+text), "text/plain; charset=utf-8"
	if strings.Contains(req.Header.Get("Accept")+req.Header.Get("Content-Type"), "json") {
		body, _ = json.Marshal(map[string]string{"error": string(body), "message": string(body)})
		kind = "application/json"
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
}
