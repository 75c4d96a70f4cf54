package ssh

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"

	"lull/api"
	"lull/internal/durable"
	"lull/internal/home"
)

// Identity is the host key of all of a store's sandboxes.
type Identity struct {
	Home home.Home

	mu sync.Mutex
}

// Key returns the key, making it if it is missing or damaged, and sees that the store's
// known_hosts file lists it. OpenSSH reads that file only once it has connected.
func (i *Identity) Key() (ssh.Signer, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	key, err := i.load()
	if err == nil {
		err = keep(i.Home.SSHKnownHosts(), append([]byte(api.SSHHostAlias+" "), ssh.MarshalAuthorizedKey(key.PublicKey())...))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep the SSH host key: %w", err)
	}
	return key, nil
}

func (i *Identity) load() (ssh.Signer, error) {
	text, err := os.ReadFile(i.Home.SSHHostKey())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if key, err := ssh.ParsePrivateKey(text); err == nil {
		return key, nil
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err == nil {
		err = keep(i.Home.SSHHostKey(), pem.EncodeToMemory(block))
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(private)
}

// keep replaces a file in one step, unless it holds data already.
func keep(path string, data []byte) error {
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	if err := durable.WriteFile(path+".draft", data); err != nil {
		return err
	}
	return durable.Rename(path+".draft", path)
}
