// Package fittings reads what each guest takes from its host: the time zone and the
// trusted CA certificates.
package fittings

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// HostZone stands for whatever zone the host has.
const HostZone = "host"

const zoneFiles = "/usr/share/zoneinfo"

// utc is a TZif file, for a host that has none.
var utc = []byte("TZif" + strings.Repeat("\x00", 35) + "\x01\x00\x00\x00\x04" + strings.Repeat("\x00", 6) + "UTC\x00")

// Zone returns a zone's name, as the zone database spells it, and its TZif file. The
// host's own zone may have no name.
func Zone(name string) (string, []byte, error) {
	if name == HostZone {
		name, data := hostZone()
		return name, data, nil
	}
	dir, found := cmp.Or(os.Getenv("TZDIR"), zoneFiles), ""
	if data, err := readZone(filepath.Join(dir, name)); err == nil && filepath.IsLocal(name) {
		return filepath.Clean(name), data, nil
	}
	for part := range strings.SplitSeq(strings.ReplaceAll(name, " ", "_"), "/") {
		entries, _ := os.ReadDir(filepath.Join(dir, found))
		match := "?"
		for _, entry := range entries {
			if strings.EqualFold(entry.Name(), part) {
				match = entry.Name()
			}
		}
		found = filepath.Join(found, match)
	}
	if data, err := readZone(filepath.Join(dir, found)); err == nil {
		return found, data, nil
	} else if strings.EqualFold(name, "UTC") {
		return "UTC", utc, nil
	}
	return "", nil, fmt.Errorf("there is no time zone %.60q in %s: write one such as Europe/Paris, or %s", name, dir, HostZone)
}

func hostZone() (string, []byte) {
	file := "/etc/localtime"
	if name := strings.TrimPrefix(os.Getenv("TZ"), ":"); filepath.IsAbs(name) {
		file = name
	} else if name != "" && name != HostZone {
		if name, data, err := Zone(name); err == nil {
			return name, data
		}
	}
	data, err := readZone(file)
	if err != nil {
		return "UTC", utc
	}
	target, _ := os.Readlink(file)
	if _, name, _ := strings.Cut(cmp.Or(target, file), "zoneinfo/"); filepath.IsLocal(name) {
		return name, data
	}
	return "", data
}

func readZone(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		_, err = time.LoadLocationFromTZData(file, data)
	}
	return data, err
}

// bundles are where distributions keep their certificates in one file.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// Trust reads the host's CA certificates again only when their files change.
type Trust struct {
	mu         sync.Mutex
	stamp, sum string
	pem        []byte
}

// Current returns the system's certificates and those in $SSL_CERT_FILE, and a name for
// that set. Both are empty if there are none. Nothing else in those files is returned,
// so a private key beside a certificate stays on the host.
func (t *Trust) Current() (sum string, certificates []byte) {
	var files []string
	var stamp strings.Builder
	for _, choices := range [][]string{bundles, {os.Getenv("SSL_CERT_FILE")}} {
		for _, file := range choices {
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				files = append(files, file)
				fmt.Fprintln(&stamp, file, info.Size(), info.ModTime().UnixNano())
				break
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stamp != stamp.String() {
		t.stamp, t.sum, t.pem = stamp.String(), "", readCertificates(files)
		if sum := sha256.Sum256(t.pem); len(t.pem) > 0 {
			t.sum = hex.EncodeToString(sum[:])
		}
	}
	return t.sum, t.pem
}

func readCertificates(files []string) (all []byte) {
	for _, file := range files {
		rest, _ := os.ReadFile(file)
		for rest = bytes.TrimPrefix(rest, []byte("\ufeff")); ; {
			var block *pem.Block
			if block, rest = pem.Decode(rest); block == nil {
				break
			} else if block.Type == "CERTIFICATE" {
				all = append(all, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
			}
		}
	}
	return all
}
