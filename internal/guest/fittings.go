package guest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"lull/internal/link"
)

const (
	aptSettings = `// Set by Lull at each start and wake, so that apt never stops to ask.
APT::Get::Assume-Yes "true";
Dpkg::Options { "--force-confdef"; "--force-confold"; };
`
	sudoSettings = `# Set by Lull at each start and wake. See its setting sandbox.sudo.
Defaults env_keep += "DEBIAN_FRONTEND NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_FILE BROWSER"
Defaults env_keep += "npm_config_* PIP_* GOPROXY GOSUMDB"
`
	sudoGrant = "#1000 ALL=(ALL:ALL) NOPASSWD: ALL\n"
	zoneFiles = "/usr/share/zoneinfo/"
	// unnamedZone holds the rules of a host whose zone has no name.
	unnamedZone = "Lull/Host"
)

// fit brings the guest's files into line with its host. It writes only what differs.
func fit(f *link.Fittings, certificates io.Reader) error {
	if f == nil {
		return nil
	}
	sudo := sudoSettings
	if f.Sudo {
		sudo += sudoGrant
	}
	var err error
	if f.TrustFollows {
		err = trust.follow(f.TrustSum, certificates)
	}
	return errors.Join(
		err,
		setZone(f.Zone, f.ZoneData),
		configure("/etc/apt/apt.conf.d/90lull", 0o644, aptSettings),
		// visudo finds fault with any other mode.
		configure("/etc/sudoers.d/lull", 0o440, sudo),
		installOpener(),
	)
}

// configure sets a file in a program's folder of settings, if the image has that program.
func configure(file string, mode fs.FileMode, text string) error {
	err := editFile(file, mode, func(string) string { return text })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// setZone makes /etc/localtime a link, since programs learn the zone's name from that.
func setZone(name string, data []byte) error {
	if name == "" {
		name = unnamedZone
	}
	file := zoneFiles + name
	if target, _ := os.Readlink("/etc/localtime"); target == file && name != unnamedZone {
		return nil
	}
	if old, _ := readSmallFile(file); len(old) == 0 || name == unnamedZone && !bytes.Equal(old, data) {
		if err := putFile(file, data); err != nil {
			return err
		}
	}
	_ = os.Remove("/etc/localtime.lull")
	if err := os.Symlink(file, "/etc/localtime.lull"); err != nil {
		return err
	}
	return errors.Join(os.Rename("/etc/localtime.lull", "/etc/localtime"), configure("/etc/timezone", 0o644, name+"\n"))
}

// installOpener leaves alone an opener that the user has put in the same place.
func installOpener() error {
	const file = "/usr/local/bin/" + OpenerName
	if _, err := os.Lstat(file); err == nil {
		return nil
	}
	if err := os.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	return os.Symlink(ownProgram(), file)
}

// ownProgram returns where the engine has put this program. In a virtual machine, /proc names a
// file outside the sandbox's root.
func ownProgram() string { return os.Args[0] }

// putFile replaces a file in one step, making its folder if need be.
func putFile(file string, data []byte) error {
	if err := os.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	return replaceFile(file, data, 0o644)
}
