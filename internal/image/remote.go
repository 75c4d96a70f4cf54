package image

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"lull/api"
)

// Remote is how registries are reached. Each part is asked anew for each pull.
type Remote struct {
	Proxy func(*url.URL) (*url.URL, error)
	Roots func() *x509.CertPool
	// Mirror returns the URL of the registry that stands in for Docker Hub, if one does.
	Mirror func() (*url.URL, error)
	// Exposed reports whether a guest could have written what is at a path.
	Exposed func(path string) bool
}

// route returns where an image is to be asked for, and the way there.
func (r Remote) route(reference string) (name.Reference, http.RoundTripper, error) {
	ref, err := parseReference(reference)
	if err != nil {
		return nil, nil, api.Errorf(api.CodeInvalid, "%.80q is not an image's name: %v", reference, err)
	}
	repo := ref.Context()
	host, path := repo.RegistryStr(), repo.RepositoryStr()
	plain := isLoopback((&url.URL{Host: host}).Hostname())
	if host == name.DefaultRegistry {
		if mirror, err := r.Mirror(); err != nil {
			return nil, nil, err
		} else if mirror != nil {
			host, path, plain = mirror.Host, strings.TrimPrefix(mirror.Path+"/"+path, "/"), mirror.Scheme == "http"
		}
	}
	var options []name.Option
	if plain {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, nil, err
	}
	repo = registry.Repo(path)
	if _, byDigest := ref.(name.Digest); byDigest {
		return repo.Digest(ref.Identifier()), r.transport(plain), nil
	}
	return repo.Tag(ref.Identifier()), r.transport(plain), nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// transport refuses plain HTTP unless told otherwise. The library would fall back on it for
// any private address, and send the password.
func (r Remote) transport(plain bool) http.RoundTripper {
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) {
			if req.URL.Scheme != "https" && !plain {
				return nil, errPlainHTTP
			}
			return r.Proxy(req.URL)
		},
		DialContext:     (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: r.Roots()}, TLSHandshakeTimeout: 15 * time.Second, ForceAttemptHTTP2: true,
		ResponseHeaderTimeout: stallDeadline, IdleConnTimeout: 10 * time.Second, MaxIdleConnsPerHost: layersAtOnce,
	}
}

var errPlainHTTP = errors.New("plain HTTP is only for a registry on this machine, or a mirror that is set to it")
