package vault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"lull/api"
	"lull/internal/provider"
)

const (
	// refreshMargin is how long before its expiry a token is replaced.
	refreshMargin = 5 * time.Minute
	// refreshPatience is how long requests wait for a refresh while the old token still serves.
	// They wait at all because an issuer may revoke that token as it makes the next.
	refreshPatience = 2 * time.Second
	// saveInterval paces the tries at a full disk, which gives no sign when it has room.
	saveInterval = 5 * time.Second
)

// tokens is the sealed part of a login. Its JSON is part of the store's format.
type tokens struct {
	Access  string        `json:"access"`
	Refresh string        `json:"refresh"`
	Expiry  time.Time     `json:"expiry,omitzero"`
	Margin  time.Duration `json:"margin"`
	// Origin is the hash of the refresh token that was taken over.
	Origin string `json:"origin"`
	// Refused is the issuer's reason, once it has refused the login for good.
	Refused string `json:"refused,omitempty"`
}

func (t tokens) encode() []byte {
	data, _ := json.Marshal(t)
	return data
}

func (t tokens) expiredBy(at time.Time) bool { return !t.Expiry.IsZero() && !at.Before(t.Expiry) }

// pace spaces out something that a guest can cause, further each time.
type pace struct {
	next  time.Time
	pause time.Duration
}

func (p *pace) delay(now time.Time, least, most time.Duration) {
	p.pause = min(max(2*p.pause, least), most)
	p.next = now.Add(p.pause)
}

// login keeps a subscription's tokens fresh, for all sandboxes at once.
type login struct {
	vault *Vault
	entry *entry

	mu     sync.Mutex
	tokens tokens
	// rejected means that the access token has had a 401, which a guest can bring about at will.
	rejected             bool
	failure              error // of the last refresh
	attempts, rejections pace
	flight               *flight
	// unsaved is the hold on the host while the store lacks the tokens.
	unsaved func()
}

// flight is one refresh.
type flight struct {
	done chan struct{}
	slow time.Time // when its patience runs out
}

func (l *login) current() tokens {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tokens
}

func (l *login) reject(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rejected = l.rejected || token == l.tokens.Access
}

// token returns the access token, after a refresh if one is due.
func (l *login) token(ctx context.Context) (string, error) {
	if f := l.refreshIfDue(); f != nil {
		var impatient <-chan time.Time
		if !l.current().expiredBy(l.vault.now().Add(refreshPatience)) {
			impatient = time.After(time.Until(f.slow))
		}
		select {
		case <-f.done:
		case <-impatient:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch expired := l.tokens.expiredBy(l.vault.now()); {
	case l.tokens.Refused != "" && (expired || l.rejected):
		return "", fmt.Errorf("the account %s is signed out; on the host, run: %s", l.entry.id.Name, l.entry.mend())
	case expired:
		return "", fmt.Errorf("the login of the account %s has expired, and could not be refreshed; on the host, run: lull account ls", l.entry.id.Name)
	}
	return l.tokens.Access, nil
}

// refreshIfDue returns the refresh in flight, if there is one or should be.
func (l *login) refreshIfDue() *flight {
	v := l.vault
	v.mu.Lock()
	defer v.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	now := v.now()
	expiring := l.tokens.expiredBy(now.Add(l.tokens.Margin))
	due := expiring || l.rejected && !now.Before(l.rejections.next)
	if l.flight != nil || !due || l.tokens.Refused != "" || now.Before(l.attempts.next) || v.closed {
		return l.flight
	}
	f, release := &flight{done: make(chan struct{}), slow: time.Now().Add(refreshPatience)}, v.hold()
	l.flight = f
	v.refreshes.Go(func() {
		defer release()
		defer close(f.done)
		l.refresh(expiring)
	})
	return f
}

// refresh belongs to no caller: once the issuer has the request, its answer must be kept.
func (l *login) refresh(expiring bool) {
	v, old := l.vault, l.current()
	answer, err := exchange(*l.entry.Issuer, old.Refresh, v.now)
	if err != nil {
		slog.Warn("refresh a login", "account", l.entry.id.Name, "error", err)
	}
	now := v.now()
	next := old.after(answer, err, now)

	v.writing.Lock()
	defer v.writing.Unlock()
	if next != old {
		l.save(next)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tokens, l.failure, l.flight = next, err, nil; err != nil {
		l.attempts.delay(now, 2*time.Second, 2*time.Minute)
		return
	}
	l.rejected, l.attempts = false, pace{next: now.Add(time.Second)}
	if expiring {
		l.rejections = pace{}
	} else {
		l.rejections.delay(now, 30*time.Second, 30*time.Minute)
	}
}

// after returns the tokens that follow from an exchange. A new refresh token is kept
// even from an answer that is otherwise of no use, since the old one is spent.
func (t tokens) after(answer provider.Login, err error, now time.Time) tokens {
	if answer.Refresh != "" {
		t.Refresh = answer.Refresh
	}
	if reason, refused := errors.AsType[refusal](err); refused {
		t.Refused = string(reason)
	} else if err == nil {
		t.Access, t.Expiry, t.Margin = answer.Access, answer.Expiry, min(refreshMargin, answer.Expiry.Sub(now)/4)
		if !t.Expiry.After(now) {
			// A new token that has expired shows a wrong clock. A 401 will tell when it really has.
			t.Expiry, t.Margin = time.Time{}, 0
		}
	}
	return t
}

// save stores tokens, unless the account has been replaced or removed. If it cannot, the
// host stays up and tries again. It is called with Vault.writing held.
func (l *login) save(t tokens) {
	v := l.vault
	var err error
	if v.entries[l.entry.id] == l.entry {
		err = v.write(l.entry, t.encode())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && (l.unsaved == nil || v.closed) {
		slog.Error("store a refreshed login, which is lost if the host ends first", "account", l.entry.id.Name, "error", err)
	}
	switch {
	case err == nil && l.unsaved != nil:
		l.unsaved()
		l.unsaved = nil
	case err != nil && l.unsaved == nil:
		l.unsaved = v.hold()
	}
	if err != nil && !v.closed {
		time.AfterFunc(saveInterval, l.saveAgain)
	}
}

func (l *login) saveAgain() {
	l.vault.writing.Lock()
	defer l.vault.writing.Unlock()
	l.mu.Lock()
	t, unsaved := l.tokens, l.unsaved != nil
	l.mu.Unlock()
	if unsaved {
		l.save(t)
	}
}

// problem says what is wrong with the login, if anything is.
func (l *login) problem() *api.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch name := l.entry.id.Name; {
	case l.tokens.Refused != "":
		return api.Errorf(api.CodeRefused, "the account %s is signed out: %v", name, refusal(l.tokens.Refused)).WithHint("%s", l.entry.mend())
	case l.unsaved != nil:
		return api.Errorf(api.CodeNoSpace, "the newest login of the account %s could not be stored, and is only in memory", name).WithHint("free space on the store's disk before the host stops")
	case l.failure != nil:
		return api.Errorf(api.CodeInternal, "the account %s was not refreshed: %v", name, l.failure).WithHint("its next use tries again; if this lasts: %s", l.entry.mend())
	}
	return nil
}
