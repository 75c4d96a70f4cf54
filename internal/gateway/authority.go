package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"lull/internal/durable"
)

// authority signs the certificates with which the gateway answers for a host whose requests it
// must read. Only this store's sandboxes trust it.
type authority struct {
	file string

	mu      sync.Mutex
	root    *tls.Certificate
	leafKey *ecdsa.PrivateKey
	leaves  map[string]*tls.Certificate
}

const (
	leafLife  = 30 * 24 * time.Hour
	maxLeaves = 1024
	// clockSlack is for a clock that is set back.
	clockSlack = 48 * time.Hour
)

// Authority returns the certificate that guests must trust, as PEM, making it if there is none.
func (g *Gateway) Authority() ([]byte, error) {
	a := &g.authority
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(); err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Certificate[0]}), nil
}

// load replaces a file that is damaged. Each guest takes the new authority at its next wake.
func (a *authority) load() error {
	if a.root != nil {
		return nil
	}
	root, err := tls.LoadX509KeyPair(a.file, a.file)
	if _, unreadable := err.(*os.PathError); err != nil && (!unreadable || os.IsNotExist(err)) { //nolint:errorlint // it is not wrapped
		if err = makeAuthority(a.file); err == nil {
			root, err = tls.LoadX509KeyPair(a.file, a.file)
		}
	}
	if err != nil {
		return fmt.Errorf("the gateway's certificate authority: %w", err)
	}
	a.root, a.leafKey, a.leaves = &root, newKey(), map[string]*tls.Certificate{}
	return nil
}

func newKey() *ecdsa.PrivateKey {
	// It fails only for another curve.
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return key
}

func makeAuthority(file string) error {
	key, now := newKey(), time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Lull gateway " + rand.Text()[:8]},
		NotBefore: now.Add(-clockSlack), NotAfter: now.AddDate(50, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	if err := durable.WriteFile(file+".draft", text); err != nil {
		return err
	}
	return durable.Rename(file+".draft", file)
}

// certify returns a certificate for a name or an address.
func (a *authority) certify(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(); err != nil {
		return nil, err
	}
	now := time.Now()
	if leaf := a.leaves[host]; leaf != nil && leaf.Leaf.NotAfter.Sub(now) > leafLife/2 {
		return leaf, nil
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("%.64s", host)},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(leafLife), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root.Leaf, a.leafKey.Public(), a.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey, Leaf: template}
	return a.leaves[host], nil
}
