package fittings

import (
	"bytes"
	"encoding/pem"
	"os"
	"strings"
	"testing"
	"time"

	. "lull/internal/testkit"
)

func TestZonesAreFoundAsPeopleWriteThem(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TZDIR", dir)
	OK(t, os.Mkdir(dir+"/America", 0o755))
	OK(t, os.WriteFile(dir+"/America/New_York", utc, 0o644))
	OK(t, os.WriteFile(dir+"/zone.tab", []byte("not a zone"), 0o644))
	for text, want := range map[string]string{
		"America/New_York": "America/New_York", "america/new york": "America/New_York", "utc": "UTC",
		"America": "", "zone.tab": "", "../etc/localtime": "", "/etc/localtime": "", "": "", "Mars/Olympus": "",
	} {
		name, data, err := Zone(text)
		Equal(t, name, want)
		if Equal(t, err != nil, want == ""); err == nil {
			Equal(t, time.Unix(0, 0).In(Must(time.LoadLocationFromTZData(name, data))).Format("15 MST"), "00 UTC")
		}
	}
	t.Setenv("TZ", ":America/New_York")
	name, _, _ := Zone(HostZone)
	Equal(t, name, "America/New_York")
}

func TestOnlyCertificatesLeaveTheHost(t *testing.T) {
	file := t.TempDir() + "/company.pem"
	t.Setenv("SSL_CERT_FILE", file)
	var trust Trust
	without, _ := trust.Current()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("company")})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")})
	sums := map[string]bool{}
	for _, text := range []string{string(certificate), "\ufeff" + strings.ReplaceAll(string(certificate)+string(key), "\n", "\r\n")} {
		OK(t, os.WriteFile(file, []byte(text), 0o600))
		sum, all := trust.Current()
		Equal(t, bytes.HasSuffix(all, certificate) && !bytes.Contains(all, []byte("PRIVATE")), true)
		sums[sum] = true
	}
	Equal(t, len(sums) == 1 && !sums[without], true)
}
