package image

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// helperDeadline ends a credential helper that waits for someone to unlock it.
const helperDeadline = 10 * time.Second

// login is what a registry is shown.
type login struct {
	authn.Authenticator
	// story says where it came from, or why there is none. It holds no secret.
	story string
}

// findLogin reads Docker's configuration as it is now. Whatever fails, a public image can still be pulled.
func (r Remote) findLogin(ctx context.Context, registry string) login {
	file := filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(os.Getenv("HOME"), ".docker")), "config.json")
	if registry == name.DefaultRegistry {
		registry = authn.DefaultAuthKey
	}
	found, err := r.readLogin(ctx, file, registry)
	switch {
	case err != nil:
		return login{authn.Anonymous, "no login was sent: " + err.Error()}
	case found == authn.AuthConfig{}:
		return login{authn.Anonymous, file + " has no login for it"}
	}
	return login{authn.FromConfig(found), "the login from " + file + " was sent"}
}

func (r Remote) readLogin(ctx context.Context, file, registry string) (none authn.AuthConfig, err error) {
	if r.Exposed(file) {
		return none, fmt.Errorf("%s is relative, or in a folder that a sandbox can write", file)
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	parsed, err := config.LoadFromReader(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	if err != nil {
		// The library's words may quote a password.
		return none, fmt.Errorf("%s is damaged", file)
	}
	helper, chosen := parsed.CredentialHelpers[registry]
	if !chosen {
		helper = parsed.CredentialsStore
	}
	if helper != "" {
		return r.askHelper(ctx, "docker-credential-"+helper, registry)
	}
	kept, err := credentials.NewFileStore(parsed).Get(registry)
	return authn.AuthConfig{Username: kept.Username, Password: kept.Password, IdentityToken: kept.IdentityToken, RegistryToken: kept.RegistryToken}, err
}

// askHelper is not left to Docker's library, which would run any program, for any time.
func (r Remote) askHelper(ctx context.Context, helper, registry string) (none authn.AuthConfig, err error) {
	program, err := exec.LookPath(helper)
	if err != nil {
		return none, fmt.Errorf("%s is not on the host's PATH", helper)
	} else if r.Exposed(program) {
		return none, fmt.Errorf("%s is in a folder that a sandbox can write", program)
	}
	ctx, cancel := context.WithTimeout(ctx, helperDeadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "get")
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = "/", strings.NewReader(registry), time.Second
	output, err := cmd.Output()
	var answer struct{ Username, Secret string }
	switch {
	case err != nil && bytes.Contains(output, []byte("credentials not found")):
		return none, nil
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return none, fmt.Errorf("%s failed: %w", helper, cmp.Or(ctx.Err(), err))
	case json.Unmarshal(output, &answer) != nil:
		return none, fmt.Errorf("%s did not answer in JSON", helper)
	case answer.Username == "<token>":
		return authn.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return authn.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}
