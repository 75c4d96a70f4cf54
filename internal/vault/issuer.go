package vault

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"lull/internal/provider"
)

// issuerClient honours the host's proxy variables and CAs. A redirect would carry the
// refresh token elsewhere, and a kept connection can fail with the request half sent.
var issuerClient = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       30 * time.Second,
}

// refusal is an issuer's word that a login will never work again.
type refusal string

func (r refusal) Error() string { return "its issuer refused it (" + string(r) + ")" }

// refusalCodes are OAuth's and OpenAI's. Nothing else of an issuer's answer is ever
// repeated, since it may quote a token.
var refusalCodes = []string{
	"invalid_grant", "invalid_client", "unauthorized_client",
	"refresh_token_expired", "refresh_token_reused", "refresh_token_invalidated",
}

// exchange trades a refresh token for new tokens. Even with an error, the answer may
// hold the next refresh token.
func exchange(issuer provider.Issuer, refreshToken string, now func() time.Time) (provider.Login, error) {
	status, body, err := post(issuer, map[string]string{"grant_type": "refresh_token", "refresh_token": refreshToken, "client_id": issuer.ClientID})
	if err != nil {
		return provider.Login{}, errors.New(strings.ReplaceAll(err.Error(), refreshToken, "[token]"))
	}
	if status == http.StatusBadRequest || status == http.StatusUnauthorized {
		for _, code := range refusalCodes {
			if bytes.Contains(body, []byte(`"`+code+`"`)) {
				return provider.Login{}, refusal(code)
			}
		}
	}
	if status != http.StatusOK {
		return provider.Login{}, fmt.Errorf("its issuer answered %d %s", status, http.StatusText(status))
	}
	answer, err := provider.ParseLogin(string(body), now())
	if err != nil {
		return answer, errors.New("its issuer's answer holds no tokens")
	}
	answer.Access, err = cleanValue("its issuer's access token", answer.Access)
	return answer, err
}

func post(issuer provider.Issuer, fields map[string]string) (status int, body []byte, err error) {
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	contentType, request := "application/x-www-form-urlencoded", []byte(form.Encode())
	if issuer.JSON {
		contentType = "application/json"
		request, _ = json.Marshal(fields)
	}
	req, err := http.NewRequest(http.MethodPost, issuer.TokenURL, bytes.NewReader(request))
	if err != nil {
		return 0, nil, err
	}
	req.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {"lull"}}
	res, err := issuerClient.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = res.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(res.Body, provider.MaxLoginBytes))
	return res.StatusCode, body, err
}
