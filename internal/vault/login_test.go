package vault

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// issuer rotates its refresh token at each use, and revokes the family if an old one comes back.
type issuer struct {
	calls atomic.Int64
	// before runs first, and answers in its place if it returns true.
	before atomic.Pointer[func(http.ResponseWriter) bool]

	mu          sync.Mutex
	generation  int
	revoked     bool
	contentType string
}

func (i *issuer) intercept(f func(http.ResponseWriter) bool) { i.before.Store(&f) }
func (i *issuer) behave()                                    { i.before.Store(nil) }

// stall holds the next request until the test lets it go.
func (i *issuer) stall() (arrived, proceed chan struct{}) {
	arrived, proceed = make(chan struct{}), make(chan struct{})
	i.intercept(func(http.ResponseWriter) bool {
		i.behave()
		close(arrived)
		<-proceed
		return false
	})
	return arrived, proceed
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.calls.Add(1)
	if before := i.before.Load(); before != nil && (*before)(w) {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	fields := map[string]string{"grant_type": r.PostFormValue("grant_type"), "refresh_token": r.PostFormValue("refresh_token"), "client_id": r.PostFormValue("client_id")}
	if i.contentType = r.Header.Get("Content-Type"); i.contentType == "application/json" {
		_ = json.NewDecoder(r.Body).Decode(&fields)
	}
	if i.revoked = i.revoked || fields["refresh_token"] != fmt.Sprint("refresh-", i.generation); i.revoked || fields["grant_type"] != "refresh_token" || fields["client_id"] != "client" {
		http.Error(w, `{"error": "invalid_grant", "error_description": "`+fields["refresh_token"]+`"}`, http.StatusBadRequest)
		return
	}
	i.generation++
	_, _ = fmt.Fprint(w, loginOf(i.generation))
}

func loginOf(generation int) string {
	return fmt.Sprintf(`{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "expires_in": 3600}`, generation)
}

// signedIn gives every sandbox the account work, which expires in an hour.
func signedIn(t *testing.T, provider string) (*bench, *issuer) {
	i := &issuer{}
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	b := newBench(t)
	Must(b.AddAccount("work", api.AccountRequest{Provider: provider, Login: loginOf(0), TokenURL: server.URL, ClientID: "client", Hosts: []string{"model.test"}, Env: []string{"MODEL_TOKEN"}}))
	for _, sandbox := range []string{"a", "b", "c"} {
		OK(t, b.Grant(sandbox, api.Access{Account: "work"}))
	}
	return b, i
}

func TestThreeSandboxesStaySignedIn(t *testing.T) {
	for provider, contentType := range map[string]string{"": "application/x-www-form-urlencoded", "anthropic": "application/json"} {
		b, i := signedIn(t, provider)
		for generation := range 6 {
			var all sync.WaitGroup
			for n := range 60 {
				all.Go(func() {
					c := b.Credentials("abc"[n%3:][:1])[0]
					c.Rejected(fmt.Sprint("access-", generation-2))
					if got := b.ask(c); got != fmt.Sprint("access-", generation) {
						t.Error(generation, got)
					}
				})
			}
			all.Wait()
			Equal(t, i.calls.Load(), int64(generation))
			b.reopen()
			b.pass(time.Duration(56+generation%2*100) * time.Minute)
		}
		Equal(t, i.contentType, contentType)
	}
}

func TestAGuestCannotDriveRefreshes(t *testing.T) {
	b, i := signedIn(t, "")
	c := b.Credentials("a")[0]
	for range 600 {
		token := b.ask(c)
		Contains(t, token, "access-")
		c.Rejected(token)
		b.pass(time.Second)
	}
	// At once, and after 30, 60, 120 and 240 seconds.
	Equal(t, i.calls.Load(), 5)
}

func TestAValidTokenServesWhileTheIssuerIsDown(t *testing.T) {
	b, i := signedIn(t, "")
	i.intercept(func(w http.ResponseWriter) bool {
		http.Error(w, "refresh-0", http.StatusServiceUnavailable)
		return true
	})
	b.pass(56 * time.Minute)
	for range 100 {
		Equal(t, b.value("a"), "access-0")
		b.pass(time.Second)
	}
	Equal(t, i.calls.Load(), 6)
	Equal(t, b.Accounts()[0].Problem.Message, "the account work was not refreshed: its issuer answered 503 Service Unavailable")
	b.pass(time.Hour)
	Contains(t, b.value("a"), "has expired")
	i.behave()
	b.pass(2 * time.Minute)
	Equal(t, b.value("a"), "access-1")
	Equal(t, b.Accounts()[0].Problem, nil)

	_, proceed := i.stall()
	defer close(proceed)
	b.pass(56 * time.Minute)
	Equal(t, b.value("a"), "access-1")
}

func TestARefreshOutlivesItsCallerAndIsAwaitedByClose(t *testing.T) {
	b, i := signedIn(t, "")
	arrived, proceed := i.stall()
	b.pass(2 * time.Hour)
	ctx, leave := context.WithCancel(t.Context())
	go func() { <-arrived; leave() }()
	_, err := b.Credentials("a")[0].Value(ctx)
	Equal(t, err, context.Canceled)
	Equal(t, b.holds.Load(), 1)
	time.AfterFunc(50*time.Millisecond, func() { close(proceed) })
	b.Close()
	b.pass(30 * time.Minute)
	b.reopen()
	Equal(t, b.value("a"), "access-1")
	Equal(t, b.holds.Load(), 0)
}

func TestARefreshDoesNotUndoARemovalOrOutrunARevocation(t *testing.T) {
	b, i := signedIn(t, "")
	arrived, proceed := i.stall()
	b.pass(2 * time.Hour)
	go func() {
		<-arrived
		Must(b.RemoveAccount("work"))
		close(proceed)
	}()
	Contains(t, b.value("a"), "no longer has")
	Equal(t, len(Must(b.db.Secrets())), 0)
}

func TestTokensThatAFullDiskRefusesAreStoredLater(t *testing.T) {
	b, _ := signedIn(t, "")
	b.db.full.Store(true)
	for generation := 1; generation <= 2; generation++ {
		b.pass(2 * time.Hour)
		Equal(t, b.value("a"), fmt.Sprint("access-", generation))
	}
	Equal(t, b.Accounts()[0].Problem.Code, api.CodeNoSpace)
	b.refreshes.Wait()
	Equal(t, b.holds.Load(), 1)
	b.db.full.Store(false)
	b.Close()
	Equal(t, b.holds.Load(), 0)
	b.reopen()
	b.pass(2 * time.Hour)
	Equal(t, b.value("a"), "access-3")
}

func TestARefusedLoginSaysHowToMendIt(t *testing.T) {
	b, i := signedIn(t, "")
	placeholder := b.Credentials("a")[0].Placeholder
	i.generation = 7
	for range 2 {
		b.pass(2 * time.Hour)
		Contains(t, b.value("a"), "signed out", "lull account add work --login FILE")
		b.reopen()
	}
	Equal(t, i.calls.Load(), 1)
	Equal(t, *b.Accounts()[0].Problem, api.Error{
		Code: api.CodeRefused, Message: "the account work is signed out: its issuer refused it (invalid_grant)", Hint: "lull account add work --login FILE",
	})
	i.revoked = false
	Must(b.AddAccount("work", api.AccountRequest{Login: loginOf(7)}))
	b.pass(2 * time.Hour)
	Equal(t, b.value("a"), "access-8")
	Equal(t, b.Credentials("a")[0].Placeholder, placeholder)

	for _, name := range []string{"work", "copy"} {
		_, err := b.AddAccount(name, api.AccountRequest{Login: loginOf(7), Provider: "openai"})
		Equal(t, api.IsCode(err, api.CodeExists), true)
	}
}

func TestOddAnswersLoseNothing(t *testing.T) {
	b, i := signedIn(t, "")
	answer := func(status int, body string) string {
		i.intercept(func(w http.ResponseWriter) bool {
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, body, status)
			return true
		})
		b.pass(2 * time.Hour)
		return b.value("a")
	}
	Contains(t, answer(http.StatusTemporaryRedirect, ""), "has expired")
	Equal(t, i.calls.Load(), 1)
	Contains(t, answer(http.StatusOK, strings.Repeat("<html>", 1<<20)), "has expired")
	Equal(t, answer(http.StatusOK, `{"access_token": "unrotated", "expires_in": 60}`), "unrotated")
	Contains(t, answer(http.StatusOK, `{"access_token": "two\nlines", "refresh_token": "refresh-5"}`), "has expired")
	i.behave()
	i.generation = 5
	b.reopen()
	Equal(t, b.value("a"), "access-6")
}
