package provider

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "lull/internal/testkit"
)

var (
	now = time.Unix(1_900_000_000, 0)
	jwt = "h." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 1900003600}`)) + ".s"

	// logins all expire an hour from now.
	logins = map[string]string{
		`{"claudeAiOauth": {"accessToken": "a", "refreshToken": "r", "expiresAt": 1900003600000, "scopes": ["x"]}, "mcpOAuth": {}}`: "anthropic []",
		`{"OPENAI_API_KEY": null, "tokens": {"access_token": "` + jwt + `", "refresh_token": "r", "account_id": "12-ab"}}`:          "openai [CHATGPT_ACCOUNT_ID=12-ab]",
		"\ufeff{\r\n\"Access_Token\": \"a\",\r\n\"refresh_token\": \"r\", \"expires_in\": \"3600\"}\r\n":                            " []",
		`{"access_token": "a", "refresh_token": "r", "expires_in": 5, "expires_at": 1900003600.5}`:                                  " []",
		`{"access_token": "a", "refresh_token": "r", "expires_at": "2030-03-17T19:46:40+01:00"}`:                                    " []",
	}
)

func TestEachFormOfLoginIsRead(t *testing.T) {
	for text, want := range logins {
		login := Must(ParseLogin(text, now))
		Equal(t, fmt.Sprint(login.Provider, " ", login.Env), want)
		Equal(t, login.Refresh, "r")
		Equal(t, login.Expiry.Sub(now), time.Hour)
	}
}

func TestWhatIsNoLoginIsRefusedUnquoted(t *testing.T) {
	for _, text := range []string{"", "hush-hush", `{"OPENAI_API_KEY": "hush", "tokens": null}`, `{"access_token": ["hush"]}`, `{"access_token": "hush"`, strings.Repeat(" ", MaxLoginBytes) + `{"access_token": "hush"}`} {
		if _, err := ParseLogin(text, now); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.50q: %v", text, err)
		}
	}
}

func FuzzParseLogin(f *testing.F) {
	for text := range logins {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if login, err := ParseLogin(text, now); err == nil {
			Equal(t, login.Access+login.Refresh != "", true)
			Equal(t, strings.ContainsAny(strings.Join(login.Env, ""), "\x00\n"), false)
			// The vault must be able to store it.
			Must(json.Marshal(login.Expiry))
		}
	})
}
