package guest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// account is who a command runs as.
type account struct {
	name, home string
	credential syscall.Credential
}

// lookUpAccount resolves USER[:GROUP], by name or number, in the image's own
// files. The empty string is the image's user.
func lookUpAccount(spec string) (account, error) {
	if spec = cmp.Or(spec, image.Load().User); spec == "" || spec == "root" {
		return account{name: "root", home: "/root"}, nil
	}
	// An image may have neither file; numbers work without them.
	passwd, _ := os.ReadFile("/etc/passwd")
	groups, _ := os.ReadFile("/etc/group")
	return resolveAccount(spec, string(passwd), string(groups))
}

const fallbackShell = "/bin/sh"

// loginShell returns the user's own shell, or else one that the image has.
func loginShell(a account) string {
	passwd, _ := os.ReadFile("/etc/passwd")
	shells := []string{"/bin/bash"}
	if _, entry, _ := resolveID(strconv.Itoa(int(a.credential.Uid)), string(passwd), 7); entry != nil && strings.HasSuffix(entry[6], "sh") {
		shells = []string{entry[6], "/bin/bash"}
	}
	for _, shell := range shells {
		if _, err := os.Stat(shell); err == nil {
			return shell
		}
	}
	return fallbackShell
}

func resolveAccount(spec, passwd, groups string) (account, error) {
	user, group, hasGroup := strings.Cut(spec, ":")
	a := account{home: "/"}
	uid, entry, ok := resolveID(user, passwd, 6)
	if !ok {
		return a, fmt.Errorf("there is no user %q in the sandbox", user)
	}
	a.credential.Uid, a.credential.Gid = uid, uid
	if entry != nil {
		a.name, a.home = entry[0], entry[5]
		if gid, ok := parseID(entry[3]); ok {
			a.credential.Gid = gid
		}
	}
	if hasGroup {
		if a.credential.Gid, _, ok = resolveID(group, groups, 3); !ok {
			return a, fmt.Errorf("there is no group %q in the sandbox", group)
		}
		return a, nil
	}
	for _, entry := range entries(groups, 4) {
		if gid, ok := parseID(entry[2]); ok && a.name != "" && slices.Contains(strings.Split(entry[3], ","), a.name) {
			a.credential.Groups = append(a.credential.Groups, gid)
		}
	}
	return a, nil
}

// resolveID finds a name or number in a passwd or group file. A number needs no entry.
func resolveID(key, file string, fields int) (id uint32, entry []string, ok bool) {
	for _, entry := range entries(file, fields) {
		if id, ok := parseID(entry[2]); ok && (entry[0] == key || entry[2] == key) {
			return id, entry, true
		}
	}
	id, ok = parseID(key)
	return id, nil, ok
}

func entries(file string, fields int) (all [][]string) {
	for line := range strings.Lines(file) {
		if entry := strings.Split(strings.TrimSpace(line), ":"); len(entry) >= fields {
			all = append(all, entry)
		}
	}
	return all
}

func parseID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 31)
	return uint32(id), err == nil
}
