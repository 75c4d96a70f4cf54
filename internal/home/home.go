// Package home names the files of a store. docs/store.md describes them.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Home is the absolute path of a store.
type Home string

// Default returns $LULL_HOME, or else lull in the user's data folder.
func Default() (Home, error) {
	if dir := os.Getenv("LULL_HOME"); dir != "" {
		return At(dir)
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return At(filepath.Join(data, "lull"))
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no place for the store: set LULL_HOME: %w", err)
	}
	return At(filepath.Join(user, ".local", "share", "lull"))
}

// At returns the store in dir.
func At(dir string) (Home, error) {
	abs, err := filepath.Abs(dir)
	return Home(abs), err
}

// Make makes the store if it is missing, and makes it private either way.
func (h Home) Make() error {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return err
	}
	return os.Chmod(string(h), 0o700)
}

func (h Home) join(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Socket is where the host serves the API.
func (h Home) Socket() string { return h.join("host.sock") }

// Log is the host's log.
func (h Home) Log() string { return h.join("host.log") }

// HostLock is locked for as long as a host lives, and holds its version.
func (h Home) HostLock() string { return h.join("host.lock") }

// StartLock is locked by a command that is starting a host.
func (h Home) StartLock() string { return h.join("start.lock") }

// Database holds the records.
func (h Home) Database() string { return h.join("lull.db") }

// VaultKey encrypts the secrets in the database.
func (h Home) VaultKey() string { return h.join("vault.key") }

// SSHHostKey is the private key of the sandboxes' SSH server.
func (h Home) SSHHostKey() string { return h.join("ssh_host_key") }

// SSHKnownHosts lists that key for OpenSSH.
func (h Home) SSHKnownHosts() string { return h.join("ssh_known_hosts") }

// Builds holds a folder for each build of Lull that the store needs.
func (h Home) Builds() string { return h.join("builds") }

// Consoles holds the console of each kept boot of one sandbox.
func (h Home) Consoles(id string) string { return h.join("consoles", id) }

// Processes holds the logs and saved screens of one sandbox.
func (h Home) Processes(id string) string { return h.join("processes", id) }

// Network holds the gateway's log and names for one sandbox.
func (h Home) Network(id string) string { return h.join("network", id) }

// Names is the gateway's table of stand-in addresses for one sandbox.
func (h Home) Names(id string) string { return h.join("network", id, "names") }

// Baseline holds a project's files as they were when it was forked.
func (h Home) Baseline(id string) string { return h.join("baselines", id) }

// Authority holds the gateway's certificate authority, and its key.
func (h Home) Authority() string { return h.join("authority.pem") }

// Engine is an engine's own folder.
func (h Home) Engine(name string) string { return h.join(name) }
