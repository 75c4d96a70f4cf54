package settings

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"strings"

	"lull/api"
)

// DockerMirror is the key of the registry that stands in for Docker Hub.
const DockerMirror = "network.docker_mirror"

// DockerMirrorVariable gives DockerMirror a value, if it has none, for the host that it is set for.
const DockerMirrorVariable = "LULL_DOCKER_MIRROR"

func mirrorURL(value string) (string, error) {
	mirror, err := parseMirror(value)
	if mirror == nil {
		return "", err
	}
	return mirror.String(), nil
}

// Mirror returns DockerMirror's value, or nil.
func (s *Settings) Mirror() (*url.URL, error) {
	mirror, err := parseMirror(cmp.Or(s.Text(DockerMirror), os.Getenv(DockerMirrorVariable)))
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "%s: %v", DockerMirrorVariable, err).WithHint("lull config set %s URL", DockerMirror)
	}
	return mirror, nil
}

func parseMirror(value string) (*url.URL, error) {
	if value == "" {
		return nil, nil
	} else if !strings.Contains(value, "://") {
		value = "https://" + value
	}
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("write a URL with no password in it, such as https://mirror.example.com; `docker login` keeps a password")
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}
