package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// secrets are what must not reach the guest. Each is overwritten with as many stars, which
// keeps lengths and framing whole.
type secrets [][]byte

// with adds values, also as a URL and JSON would spell them.
func (s secrets) with(values ...string) secrets {
	for _, value := range values {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
		for _, form := range []string{value, url.QueryEscape(value), quoted, strings.ReplaceAll(quoted, "/", `\/`)} {
			if form != "" && !slices.ContainsFunc(s, func(have []byte) bool { return string(have) == form }) {
				s = append(s, []byte(form))
			}
		}
	}
	return s
}

// telling is the least of a secret's start that is masked by itself. Servers cut short what they
// quote, and a guest can choose where. Less than half is often what all such keys start with.
func telling(secret []byte) []byte { return secret[:min(len(secret), max(len(secret)/2, 16))] }

// mask overwrites in out each secret that is in text, which is as long and is not changed.
func (s secrets) mask(out, text []byte) {
	for _, secret := range s {
		for at := 0; ; at++ {
			i := bytes.Index(text[at:], telling(secret))
			if i < 0 {
				break
			}
			at += i
			for j := 0; j < len(secret) && at+j < len(text) && text[at+j] == secret[j]; j++ {
				out[at+j] = '*'
			}
		}
	}
}

func (s secrets) maskText(text string) string {
	out := []byte(text)
	s.mask(out, []byte(text))
	return string(out)
}

func (s secrets) maskHeader(header http.Header) {
	for _, values := range header {
		for i, text := range values {
			values[i] = s.maskText(text)
		}
	}
}

// unfinished returns how many of text's last bytes could be the start of a secret.
func (s secrets) unfinished(text []byte) (longest int) {
	for _, secret := range s {
		for n := min(len(secret)-1, len(text)); n > longest; n-- {
			if bytes.HasSuffix(text, secret[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// holdFrom is the shortest start of a secret that waits for what follows. A shorter one is
// too often the plain end of a message, and the stream would stall; the rest is still masked.
const holdFrom = 4

// maskedBody masks a stream, however it is cut up.
type maskedBody struct {
	io.ReadCloser
	source   io.Reader
	secrets  secrets
	response *http.Response

	// text is the last of what was read, as it came, and out the same with its masks. The
	// reader has had out[:given], and may have out[:ready].
	text, out    []byte
	given, ready int
	err          error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.given == b.ready && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.source.Read(p)
		done := min(b.given, len(b.text)-b.secrets.unfinished(b.text))
		b.text, b.out = append(slices.Delete(b.text, 0, done), p[:n]...), append(slices.Delete(b.out, 0, done), p[:n]...)
		b.secrets.mask(b.out, b.text)
		b.given, b.ready = b.given-done, len(b.out)
		if held := b.secrets.unfinished(b.text); held >= holdFrom && b.err == nil {
			b.ready = max(b.given, b.ready-held)
		} else if b.err != nil {
			b.secrets.maskHeader(b.response.Trailer)
		}
	}
	n := copy(p, b.out[b.given:b.ready])
	if b.given += n; b.given < b.ready {
		return n, nil
	}
	return n, b.err
}

// Write is for a connection that has switched protocols.
func (b *maskedBody) Write(p []byte) (int, error) {
	if w, ok := b.ReadCloser.(io.Writer); ok {
		return w.Write(p)
	}
	return 0, errors.ErrUnsupported
}
