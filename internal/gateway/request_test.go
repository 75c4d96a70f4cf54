package gateway

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"lull/api"
	"lull/internal/policy"
	. "lull/internal/testkit"
)

func bothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func TestAHostThatIsOpenForReadingTakesNoWrite(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		g := newInternet(t).newGuest(api.NetworkStandard)
		g.name("api.github.com", site)
		var served atomic.Int32
		g.web(site, "api.github.com", func(w http.ResponseWriter, r *http.Request) {
			served.Add(1)
			_, _ = fmt.Fprint(w, r.ProtoMajor == 2, " ", r.Method, " ", r.RequestURI, " ", r.Header.Get("X-Http-Method-Override"), string(Must(io.ReadAll(r.Body))))
		})
		c, own := g.client(http2), "Authorization: Bearer the guest's own"
		Equal(t, fetch(c, "GET https://api.github.com/a%2Fb?x;y", "", own, "X-HTTP-Method-Override: DELETE"), fmt.Sprint("200 ", http2, " GET /a%2Fb?x;y"))
		Contains(t, fetch(c, "POST https://api.github.com/graphql", `{"query":"{a}"}`), `POST /graphql {"query":"{a}"}`)
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "GET"} {
			Contains(t, fetch(c, method+" https://api.github.com/repos?token=hidden", "body", own), "403", "lull net allow box api.github.com:443")
		}
		Contains(t, fetch(c, "POST https://api.github.com/graphql", `{"query":"mutation{a}"}`, "Accept: application/json"), `403 {"error":"lull: POST /graphql was refused`)
		Contains(t, fetch(c, "GET https://api.github.com/", "", "Host: other.test"), "421")
		Contains(t, fetch(g.client(false), "GET https://api.github.com/", "", "Connection: Upgrade", "Upgrade: websocket"), "403")
		Equal(t, served.Load(), 2)
		g.logged("Request:PUT /repos ")

		g.change(api.NetworkChange{Allow: []string{"api.github.com:443"}})
		Contains(t, fetch(c, "PUT https://api.github.com/repos", "body"), "200", "body")
		g.change(api.NetworkChange{Forget: []string{"api.github.com:443"}})
		Contains(t, fetch(c, "PUT https://api.github.com/repos", "body"), "403")
	})
}

const (
	placeholder = "lull-placeholder-0123456789"
	realValue   = "sk-real/value+0123456789"
)

// grant returns what holds the secret's value.
func (g *guest) grant(hosts ...string) *atomic.Value {
	value := new(atomic.Value)
	value.Store(realValue)
	credential := policy.Credential{Name: "KEY", Placeholder: placeholder, Rejected: func(string) { value.Store("refreshed-value") }}
	credential.Value = func(context.Context) (string, error) {
		if value.Load() == "" {
			return "", errors.New("sign in again")
		}
		return value.Load().(string), nil
	}
	for _, host := range hosts {
		credential.Hosts = append(credential.Hosts, policy.MustParse(host))
	}
	g.config.Credentials = []policy.Credential{credential}
	g.network.Configure(g.config)
	return value
}

func TestASecretGoesOnlyInHeadersOverVerifiedTLSToItsHosts(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		g := newInternet(t).newGuest(api.NetworkOpen)
		got := make(chan string, 10)
		record := func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			got <- strings.Join(strings.Fields(fmt.Sprint(r.Header.Get("X-Key"), " ", password, " ", r.URL.RawQuery, " ", string(Must(io.ReadAll(r.Body))))), " ")
			if r.URL.Path == "/expired" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}
		for i, name := range []string{"api.test", "other.test", "forged.test"} {
			g.name(name, fmt.Sprint("198.51.100.", i+1))
			g.web(fmt.Sprint("198.51.100.", i+1), strings.Replace(name, "forged", "wrong", 1), record)
		}
		c, key := g.client(http2), "X-Key: "+placeholder
		sends := func(line, body, header, want string) {
			t.Helper()
			if answer := fetch(c, line, body, header); len(got) == 0 {
				t.Fatal(answer)
			}
			Equal(t, <-got, want)
		}
		// A connection from before the grant cannot be read, and is ended.
		sends("GET https://api.test/", "", key, placeholder)
		value := g.grant("api.test", "forged.test")
		eventually(t, "it ends", func() bool { return g.network.outbound.used.Load() == 0 })
		c = g.client(http2)
		sends("GET https://api.test/", "", key, realValue)
		sends("GET https://api.test/", "", "Authorization: basic "+base64.StdEncoding.EncodeToString([]byte("me:"+placeholder)), realValue)
		sends("POST https://api.test/?"+placeholder, placeholder, "A: b", placeholder+" "+placeholder)
		sends("GET http://api.test/", "", key, placeholder)
		sends("GET https://other.test/", "", key, placeholder)
		Contains(t, fetch(c, "GET https://forged.test/", "", key), "502", "certificate")
		Contains(t, fetch(c, "GET https://api.test/", "", key, "Host: other.test"), "421")
		Contains(t, fetch(c, "TRACE https://api.test/", "", key), "405")
		Equal(t, len(got), 0)

		value.Store("rotated-value")
		sends("GET https://api.test/expired", "", key, "rotated-value")
		sends("GET https://api.test/", "", key, "refreshed-value")
		value.Store("")
		Contains(t, fetch(c, "GET https://api.test/", "", key), "502", "KEY: sign in again")
		g.config.Credentials = nil
		g.network.Configure(g.config)
		c = g.client(http2)
		sends("GET https://api.test/", "", key, placeholder)
		g.logged("sent with the secret KEY")
		Equal(t, strings.Contains(fmt.Sprint(g.verdicts()), "value"), false)
	})
}

func TestAResponseCannotBringASecretIn(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		g := newInternet(t).newGuest(api.NetworkOpen)
		g.name("api.test", site)
		g.grant("api.test:443")
		g.web(site, "api.test", func(w http.ResponseWriter, r *http.Request) {
			quoted := r.Header.Get("Authorization")
			w.Header().Set("X-Quoted", quoted)
			w.Header().Set("Trailer", "X-Last")
			w.WriteHeader(http.StatusEarlyHints)
			var body io.Writer = w
			if r.URL.Path == "/gzip" {
				w.Header().Set("Content-Encoding", "gzip")
				zipped := gzip.NewWriter(w)
				defer func() { _ = zipped.Close() }()
				body = zipped
			}
			_, _ = io.WriteString(body, "bad key: "+quoted)
			w.Header().Set("X-Last", quoted)
		})
		basic := func(password string) string { return base64.StdEncoding.EncodeToString([]byte("me:" + password)) }
		for sent, want := range map[string]string{
			"Bearer " + placeholder: "Bearer " + strings.Repeat("*", len(realValue)), "Basic " + basic(placeholder): "Basic " + strings.Repeat("*", len(basic(realValue))),
		} {
			for _, path := range []string{"/", "/gzip"} {
				req := Must(http.NewRequest(http.MethodGet, "https://api.test"+path, nil))
				req.Header.Set("Authorization", sent)
				res := Must(g.client(http2).Do(req))
				Equal(t, string(Must(io.ReadAll(res.Body))), "bad key: "+want)
				Equal(t, res.Header.Get("X-Quoted")+res.Trailer.Get("X-Last"), want+want)
			}
		}
	})
}

func TestStreamsAndWebSocketsCarryASecret(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	g.name("api.test", site)
	g.grant("api.test:443")
	g.web(site, "api.test", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != realValue {
			w.WriteHeader(http.StatusForbidden)
		} else if r.URL.Path == "/ws" {
			conn := websocket.NetConn(g.ctx, Must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})), websocket.MessageText)
			_, _ = io.WriteString(conn, realValue+strings.Repeat(" ", 1000))
			_, _ = io.Copy(conn, conn)
		} else {
			control := http.NewResponseController(w)
			_, _ = control.EnableFullDuplex(), control.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				_, _ = fmt.Fprintln(w, lines.Text())
			}
		}
	})
	key := http.Header{"X-Key": {placeholder}}
	for _, http2 := range []bool{false, true} {
		body, send := io.Pipe()
		req := Must(http.NewRequest(http.MethodPost, "https://api.test/", body))
		req.Header = key
		res := Must(g.client(http2).Do(req))
		for range 3 {
			roundTrip(t, struct {
				io.Reader
				io.Writer
			}{res.Body, send}, "data: event\n")
		}
		OK(t, errors.Join(send.Close(), res.Body.Close()))
	}
	ws, _, err := websocket.Dial(g.ctx, "wss://api.test/ws", &websocket.DialOptions{HTTPClient: g.client(false), HTTPHeader: key, CompressionMode: websocket.CompressionContextTakeover})
	OK(t, err)
	_, first, err := ws.Read(g.ctx)
	OK(t, err)
	Equal(t, strings.TrimSpace(string(first)), strings.Repeat("*", len(realValue)))
	conn := websocket.NetConn(g.ctx, ws, websocket.MessageText)
	// This ends as the secret begins, and must not be held back.
	roundTrip(t, conn, "a task")
	g.config.Credentials = nil
	g.network.Configure(g.config)
	wasReset(t, conn)
	eventually(t, "nothing is held", func() bool { return g.network.upstream.used.Load()+g.network.requests.used.Load() == 0 })
}

func TestAQuoteThatIsCutShortIsMaskedToo(t *testing.T) {
	hidden := secrets{}.with("sk-ant-api03-" + strings.Repeat("0123456789", 3))
	Equal(t, hidden.maskText("sk-ant-api03-01234567890123... keys start sk-ant-api03-0"), strings.Repeat("*", 27)+"... keys start sk-ant-api03-0")
}

func TestRequestsAreBounded(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkStandard)
	g.name("github.com", site)
	g.web(site, "github.com", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	c := g.client(true)
	var last *http.Response
	for range maxRequests {
		last = Must(c.Get("https://github.com/"))
		Equal(t, last.StatusCode, http.StatusOK)
	}
	Contains(t, fetch(c, "GET https://github.com/", ""), "429", "512 requests")
	OK(t, last.Body.Close())
	eventually(t, "there is room", func() bool { return Must(c.Get("https://github.com/")).StatusCode == http.StatusOK })
}

// pieces gives its text in reads of random sizes.
type pieces struct {
	text   []byte
	random *rand.Rand
}

func (p *pieces) Read(buf []byte) (int, error) {
	if len(p.text) == 0 {
		return 0, io.EOF
	}
	n := copy(buf[:min(len(buf), 1+p.random.IntN(12))], p.text)
	p.text = p.text[n:]
	return n, nil
}

// However a stream is cut, all but the first few bytes of each secret are masked, and nothing else changes.
func FuzzMask(f *testing.F) {
	for seed := range uint64(200) {
		f.Add("abcabcabx", "xabcabcabcabxabcabcabxabcab abcabcab", seed)
	}
	f.Fuzz(func(t *testing.T, secret, text string, seed uint64) {
		hidden := secrets{[]byte(secret)}
		if secret == "" {
			return
		}
		body := &maskedBody{source: &pieces{[]byte(text), rand.New(rand.NewPCG(seed, 0))}, secrets: hidden, response: new(http.Response)}
		got, most := Must(io.ReadAll(body)), hidden.maskText(text)
		least := []byte(text)
		for i := range len(text) {
			if strings.HasPrefix(text[i:], secret) && len(secret) >= holdFrom {
				copy(least[i+holdFrom-1:], bytes.Repeat([]byte("*"), len(secret)-holdFrom+1))
			}
		}
		Equal(t, len(got), len(text))
		for i := range got {
			if got[i] != most[i] && got[i] != least[i] {
				t.Fatalf("%q became %q", text, got)
			}
		}
	})
}
