package provider

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"lull/api"
)

// MaxLoginBytes bounds a login file, and an issuer's answer.
const MaxLoginBytes = 1 << 20

// Login is what a login file or an issuer's answer holds.
type Login struct {
	// Provider is the one whose program writes such files. It is empty for plain OAuth.
	Provider        string
	Access, Refresh string
	// Expiry is that of Access. It is zero if it is not known.
	Expiry time.Time
	// Env is what a program needs beside the token, and is no secret.
	Env []string
}

// oauthTokens is an answer as OAuth defines it, and as programs save it.
type oauthTokens struct {
	Access    string `json:"access_token"`
	Refresh   string `json:"refresh_token"`
	ExpiresIn any    `json:"expires_in"`
	ExpiresAt any    `json:"expires_at"`
	AccountID string `json:"account_id"`
}

// ParseLogin reads Claude Code's .credentials.json, Codex's auth.json or plain OAuth
// tokens. Either token may be missing, but not both. No error quotes the text.
func ParseLogin(text string, now time.Time) (Login, error) {
	refuse := func(why string) (Login, error) {
		return Login{}, api.Errorf(api.CodeInvalid, "that is no login: %s", why).
			WithHint("give Claude Code's .credentials.json, Codex's auth.json, or JSON with access_token and refresh_token; or use --sign-in")
	}
	if len(text) > MaxLoginBytes {
		return refuse("it is over 1 MiB")
	}
	var file struct {
		oauthTokens
		Codex  *oauthTokens `json:"tokens"`
		Claude *struct {
			AccessToken, RefreshToken string
			ExpiresAt                 any
		} `json:"claudeAiOauth"`
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &file) != nil {
		return refuse("it is not a whole JSON object with tokens as strings")
	}
	var login Login
	tokens := file.oauthTokens
	if c := file.Claude; c != nil {
		login.Provider, tokens = Anthropic.Name, oauthTokens{Access: c.AccessToken, Refresh: c.RefreshToken, ExpiresAt: c.ExpiresAt}
	} else if file.Codex != nil {
		if login.Provider, tokens = OpenAI.Name, *file.Codex; accountName().MatchString(tokens.AccountID) {
			login.Env = []string{"CHATGPT_ACCOUNT_ID=" + tokens.AccountID}
		}
	}
	if tokens.Access == "" && tokens.Refresh == "" {
		return refuse("it holds no tokens")
	}
	login.Access, login.Refresh = tokens.Access, tokens.Refresh
	login.Expiry = cmp.Or(moment(tokens.ExpiresAt), after(now, tokens.ExpiresIn), claimedExpiry(tokens.Access))
	return login, nil
}

// number reads a JSON number, quoted or not, if it is positive and below limit.
func number(v any, limit float64) (float64, bool) {
	n, _ := v.(float64)
	if text, quoted := v.(string); quoted {
		n, _ = strconv.ParseFloat(text, 64)
	}
	return n, n > 0 && n < limit
}

// moment reads RFC 3339, or seconds or milliseconds since 1970. Anything else is zero.
func moment(v any) time.Time {
	// As seconds this is the year 5138, and as milliseconds 1973.
	const boundary = 1e11
	if seconds, ok := number(v, boundary); ok {
		return time.Unix(int64(seconds), 0).UTC()
	} else if milliseconds, ok := number(v, 1000*boundary); ok {
		return time.UnixMilli(int64(milliseconds)).UTC()
	}
	text, _ := v.(string)
	if t, err := time.Parse(time.RFC3339, text); err == nil && t.Unix() > 0 && t.Unix() < boundary {
		return t.UTC()
	}
	return time.Time{}
}

func after(now time.Time, v any) time.Time {
	if seconds, ok := number(v, 1e9); ok {
		return now.Add(time.Duration(seconds * float64(time.Second))).UTC()
	}
	return time.Time{}
}

// claimedExpiry returns the expiry that a token states, if it is a JWT.
func claimedExpiry(token string) time.Time {
	var claims struct{ Exp any }
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return moment(claims.Exp)
}
