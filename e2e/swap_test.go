package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestASecretIsUsedAndNeverEnters(t *testing.T) {
	i := newIsland(t, "")
	i.name(farPublic, "api.test", "other.test")
	got := make(chan string, 10)
	i.serveWeb(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got <- r.Proto + " " + r.Header.Get("X-Key")
		_, _ = io.WriteString(w, "you sent "+r.Header.Get("X-Key"))
	}))
	i.give(hush+"-1", words("secret set KEY --host api.test")...)
	Contains(t, i.try(words("create a --start --secret KEY --allow other.test")...).stderr, "lull net allow a api.test:443")
	i.lull(words("net allow a api.test:443")...)
	i.lull(words("create b --start --network open")...)
	placeholder := i.variable("a", "KEY")
	sends := func(name, url, want string) string {
		t.Helper()
		answer := i.curl(name, `-H "X-Key: `+placeholder+`" `+url)
		Equal(t, <-got, want)
		return answer
	}
	Equal(t, sends("a", "https://api.test", "HTTP/2.0 "+hush+"-1"), "you sent "+strings.Repeat("*", len(hush)+2))
	sends("a", "--http1.1 https://api.test", "HTTP/1.1 "+hush+"-1")
	sends("a", "https://other.test", "HTTP/2.0 "+placeholder)
	sends("b", "https://api.test", "HTTP/2.0 "+placeholder)

	// One connection, held through a rotation and a hibernation.
	i.lull("run", "a", "-d", "--", "python3", "-c", `
import http.client, os
api = http.client.HTTPSConnection("api.test")
os.mkfifo("/go")
while True:
    open("/go").read()
    api.request("GET", "/", headers={"X-Key": os.environ["KEY"]})
    kept = api.getresponse().read()`)
	const again = "until [ -p /go ]; do sleep 0.01; done; echo >/go"
	i.sh("a", again)
	Equal(t, <-got, "HTTP/1.1 "+hush+"-1")
	i.do("a", api.Hibernate)
	i.give(hush+"-2", words("secret set KEY")...)
	i.sh("a", again)
	Equal(t, <-got, "HTTP/1.1 "+hush+"-2")
	i.do("a", api.Hibernate)
	i.assertNoValue()
	Contains(t, i.lull("net", "log", "a"), "sent with the secret KEY")

	i.lull(words("secret revoke a KEY")...)
	sends("a", "https://api.test", "HTTP/2.0 "+placeholder)
}

func TestThreeSandboxesShareALoginThatRotates(t *testing.T) {
	i := newIsland(t, "")
	i.name(farPublic, "issuer.test", "model.test")
	// A refresh token that comes twice ends the login, as it does at a real issuer.
	var mu sync.Mutex
	serial, revoked := 0, false
	token := func(kind string) string { return fmt.Sprint(hush, "-", kind, "-", serial) }
	tokens := func(seconds int) string {
		return fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"expires_in":%d}`, token("access"), token("refresh"), seconds)
	}
	i.serveWeb(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.Host == "model.test" {
			_, _ = fmt.Fprint(w, !revoked && strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+hush+"-access-") && serial > 0)
		} else if revoked = revoked || r.FormValue("refresh_token") != token("refresh"); revoked {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		} else {
			serial++
			_, _ = io.WriteString(w, tokens(2))
		}
	}))
	i.give(tokens(1), words("account add work --login - --token-url https://issuer.test/token --client-id lull --host model.test --env TOKEN")...)
	i.lull(words("account default work")...)
	names := words("a b c")
	for _, name := range names {
		i.lull("create", name, "--start", "--network", "locked")
	}
	for _, step := range []string{"hibernate a", "host stop", "stop b"} {
		var all sync.WaitGroup
		for _, name := range names {
			all.Go(func() {
				r := i.try("exec", name, "--", "bash", "-c", `for i in $(seq 8); do curl -s -H "Authorization: Bearer $TOKEN" https://model.test; sleep 0.25; done`)
				if r.stdout != strings.Repeat("true", 8) {
					t.Errorf("%s: %+v", name, r)
				}
			})
		}
		all.Wait()
		i.lull(words(step)...)
	}
	i.lull("host", "stop")
	i.assertNoValue()
	mu.Lock()
	defer mu.Unlock()
	Equal(t, fmt.Sprint(serial >= 3, revoked), "true false")
}
