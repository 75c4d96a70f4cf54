package gateway

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"

	"lull/internal/policy"
)

// swapper puts secrets in place of their placeholders in a request's headers, and masks them
// in the response, which may quote what it was sent. It is used only over verified TLS.
type swapper struct {
	next        http.RoundTripper
	credentials []policy.Credential
	used        func(secret string)
}

func (s *swapper) RoundTrip(req *http.Request) (*http.Response, error) {
	var hidden secrets
	var rejections []func()
	for _, c := range s.credentials {
		value, err := c.Value(req.Context())
		sent, encoded := swap(req.Header, c.Placeholder, value)
		switch {
		case err != nil && sent:
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		case err != nil:
			continue
		case sent && c.Rejected != nil:
			rejections = append(rejections, func() { c.Rejected(value) })
		}
		if hidden = hidden.with(value).with(encoded...); sent {
			s.used(c.Name)
		}
	}
	// The response must be one that can be read.
	req.Header.Del("Sec-WebSocket-Extensions")
	if req.Header.Set("Accept-Encoding", "gzip"); req.Header.Get("Range") != "" || req.Method == http.MethodHead {
		req.Header.Set("Accept-Encoding", "identity")
	}
	if trace := httptrace.ContextClientTrace(req.Context()); trace != nil {
		// Early hints would go straight to the guest.
		trace.Got1xxResponse = nil
	}
	res, err := s.next.RoundTrip(req)
	if err != nil {
		return nil, errors.New(hidden.maskText(brief(err)))
	}
	for _, rejected := range rejections {
		if res.StatusCode == http.StatusUnauthorized {
			rejected()
		}
	}
	hidden.maskHeader(res.Header)
	body := &maskedBody{ReadCloser: res.Body, source: res.Body, secrets: hidden, response: res}
	if res.Body = body; strings.EqualFold(res.Header.Get("Content-Encoding"), "gzip") && req.Method != http.MethodHead {
		body.source, res.ContentLength = &gunzip{source: body.source}, -1
		res.Header.Del("Content-Encoding")
		res.Header.Del("Content-Length")
	}
	return res, nil
}

// swap returns, beside whether the placeholder was there, each form of Basic authorization
// that now holds the value.
func swap(header http.Header, placeholder, value string) (found bool, encoded []string) {
	for name, values := range header {
		for i, text := range values {
			if scheme, token, _ := strings.Cut(text, " "); name == "Authorization" && strings.EqualFold(scheme, "basic") {
				if pair, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(token)); strings.Contains(string(pair), placeholder) {
					token = base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(pair), placeholder, value)))
					values[i], found, encoded = scheme+" "+token, true, append(encoded, token)
					continue
				}
			}
			if strings.Contains(text, placeholder) {
				values[i], found = strings.ReplaceAll(text, placeholder, value), true
			}
		}
	}
	return found, encoded
}

// gunzip reads nothing until it is read, since a stream's headers come before its first event.
type gunzip struct {
	source io.Reader
	plain  *gzip.Reader
}

func (g *gunzip) Read(p []byte) (_ int, err error) {
	if g.plain == nil {
		if g.plain, err = gzip.NewReader(g.source); err != nil {
			return 0, err
		}
	}
	return g.plain.Read(p)
}
