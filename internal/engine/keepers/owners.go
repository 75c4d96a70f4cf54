package keepers

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"lull/api"
)

// neededIDs is how many users a guest has at least, root apart.
const neededIDs = 65535

// owners says which host users and groups stand for the guest's.
//
// For root they are the same numbers. For a plain user the guest's root is that
// user, and the others are the user's subordinate ids.
type owners struct {
	uids, gids []syscall.SysProcIDMap
	rootless   bool
}

func findOwners() (o owners, err error) {
	if os.Geteuid() == 0 {
		if o.uids, err = identityMap("/proc/self/uid_map"); err == nil {
			o.gids, err = identityMap("/proc/self/gid_map")
		}
		return o, err
	}
	o.rootless = true
	for _, program := range []string{"newuidmap", "newgidmap"} {
		if _, err := exec.LookPath(program); err != nil {
			return o, api.Errorf(api.CodeUnsupported, "without root, Lull needs %s, which is not installed", program).WithHint("sudo apt-get install uidmap")
		}
	}
	uid := strconv.Itoa(os.Geteuid())
	name := uid
	if u, err := user.LookupId(uid); err == nil {
		name = u.Username
	}
	if o.uids, err = subordinateMap("/etc/subuid", name, uid, os.Geteuid()); err == nil {
		o.gids, err = subordinateMap("/etc/subgid", name, uid, os.Getegid())
	}
	return o, err
}

// identityMap maps every id that this process's own namespace has to itself.
func identityMap(path string) (ids []syscall.SysProcIDMap, err error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids, err
}

func subordinateMap(path, name, uid string, own int) ([]syscall.SysProcIDMap, error) {
	text, _ := os.ReadFile(path)
	first, size, ok := subordinateRange(string(text), name, uid)
	if !ok {
		return nil, api.Errorf(api.CodeUnsupported, "without root, Lull needs %d subordinate ids for %s in %s", neededIDs, name, path).
			WithHint("sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %s  (or any range that nobody else has)", name)
	}
	return []syscall.SysProcIDMap{{ContainerID: 0, HostID: own, Size: 1}, {ContainerID: 1, HostID: first, Size: size}}, nil
}

// subordinateRange finds the user's first range that is large enough.
func subordinateRange(file, name, uid string) (first, size int, ok bool) {
	for line := range strings.Lines(file) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || fields[0] != name && fields[0] != uid {
			continue
		}
		first, firstErr := strconv.ParseUint(fields[1], 10, 32)
		size, sizeErr := strconv.ParseUint(fields[2], 10, 32)
		if firstErr == nil && sizeErr == nil && size >= neededIDs {
			return int(first), int(size), true
		}
	}
	return 0, 0, false
}

// mapInto gives a plain user's new namespace its owners, which takes the setuid helpers.
func (o owners) mapInto(pid int) error {
	var group errgroup.Group
	for program, ids := range map[string][]syscall.SysProcIDMap{"newuidmap": o.uids, "newgidmap": o.gids} {
		group.Go(func() error {
			args := []string{strconv.Itoa(pid)}
			for _, id := range ids {
				args = append(args, strconv.Itoa(id.ContainerID), strconv.Itoa(id.HostID), strconv.Itoa(id.Size))
			}
			if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(output))
			}
			return nil
		})
	}
	return group.Wait()
}

// findRestriction reads the settings by which systems keep users out of user
// namespaces. sysctl is /proc/sys.
func findRestriction(sysctl fs.FS, uid int) *api.Error {
	for _, r := range []struct {
		key, restricted, allowed, who string
		bindsRoot                     bool
	}{
		{"user.max_user_namespaces", "0", "15000", "this system", true},
		{"kernel.unprivileged_userns_clone", "0", "1", "this system", false},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0", "AppArmor", false},
	} {
		value, err := fs.ReadFile(sysctl, strings.ReplaceAll(r.key, ".", "/"))
		if err == nil && strings.TrimSpace(string(value)) == r.restricted && (uid != 0 || r.bindsRoot) {
			return api.Errorf(api.CodeUnsupported, "%s restricts user namespaces, which Lull needs", r.who).
				WithHint("echo %s=%s | sudo tee /etc/sysctl.d/60-lull.conf && sudo sysctl --system", r.key, r.allowed)
		}
	}
	return nil
}

// ExplainRefusal names the setting that restricts user namespaces, if one does.
func ExplainRefusal(err error) error {
	if err == nil {
		return nil
	}
	if r := findRestriction(os.DirFS("/proc/sys"), os.Geteuid()); r != nil {
		return api.Errorf(api.CodeUnsupported, "%s (%v)", r.Message, err).WithHint("%s", r.Hint)
	}
	return err
}
