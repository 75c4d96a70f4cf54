package sshagent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

const success = "\x06"

func framed(messages ...string) string {
	var all []byte
	for _, m := range messages {
		all = append(binary.BigEndian.AppendUint32(all, uint32(len(m))), m...)
	}
	return string(all)
}

// obligingAgent agrees to whatever it is sent.
type obligingAgent struct {
	bytes.Buffer
	heard []string
}

func (a *obligingAgent) Write(p []byte) (int, error) {
	a.heard = append(a.heard, string(p))
	a.WriteString(framed(success))
	return len(p), nil
}

func relay(sent string) (heard []string, answers string, err error) {
	var agent obligingAgent
	var out strings.Builder
	err = Relay(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(sent), &out}, &agent)
	return agent.heard, out.String(), err
}

func TestOnlyListingAndSigningPass(t *testing.T) {
	passed := []string{listKeys, sign + "data", bindSession + "proof"}
	refused := []string{listKeys + "more", "\x1b\x00\x00\x00\x05query", "\x1b\x00\x00\x00\x19session-bind@openssh.com2"}
	for kind := range 256 {
		if m := string([]byte{byte(kind)}); m != listKeys && m != sign {
			refused = append(refused, m)
		}
	}
	heard, answers, err := relay(framed(refused...) + framed(passed...))
	OK(t, err)
	Equal(t, strings.Join(heard, ""), framed(passed...))
	Equal(t, answers, strings.Repeat(framed(failure), len(refused))+framed(success, success, success))
}

func TestBadLengthsEndTheConnection(t *testing.T) {
	for _, bad := range []string{"", sign + strings.Repeat("x", maxMessage)} {
		heard, _, err := relay(framed(bad, listKeys))
		Equal(t, len(heard), 0)
		Equal(t, errors.Is(err, errLength), true)
	}
}

func FuzzRelay(f *testing.F) {
	f.Add(framed(listKeys, "\x13", sign+"data", bindSession) + "\x00\x00")
	f.Fuzz(func(t *testing.T, sent string) {
		heard, _, _ := relay(sent)
		for _, m := range heard {
			body := m[lengthSize:]
			Equal(t, m, framed(body))
			Equal(t, body[0] == 11 || body[0] == 13 || strings.HasPrefix(body, "\x1b"+framed("session-bind@openssh.com")), true)
		}
	})
}
