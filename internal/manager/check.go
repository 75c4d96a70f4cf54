package manager

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/settings"
	"lull/internal/units"
)

// maxCommandBytes bounds a command's arguments, and apart from them its
// environment. Linux takes no more than 2 MiB of both.
const maxCommandBytes = 1 << 20

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, format, args...)
}

func illegalName(name, example string) error {
	return invalid("%.60q is not a legal name: use 1 to 40 of a-z, 0-9 and -, not starting with -", name).WithHint("try the name %s", cmp.Or(api.Legalize(name), example))
}

func checkChanges(req api.SetRequest) error {
	if req.Name != nil && !api.LegalName(*req.Name) {
		return illegalName(*req.Name, "my-sandbox")
	}
	if n := req.CPUs; n != nil && (*n < 1 || *n > api.MaxCPUs) {
		return invalid("a sandbox takes 1 to %d CPUs, not %d", api.MaxCPUs, *n).WithHint("try --cpus 2")
	}
	if n := req.MemoryMiB; n != nil && (*n < api.MinMemoryMiB || *n > api.MaxMemoryMiB) {
		return invalid("a sandbox takes %d MiB to %s of memory, not %d MiB", api.MinMemoryMiB, units.FormatBytes(api.MaxMemoryMiB<<20), *n).WithHint("try --memory 1G")
	}
	if n := req.DiskMiB; n != nil && *n != 0 && (*n < api.MinDiskMiB || *n > api.MaxDiskMiB) {
		return invalid("a disk takes %d MiB to %s, not %d MiB", api.MinDiskMiB, units.FormatBytes(api.MaxDiskMiB<<20), *n).WithHint("try --disk 10G")
	}
	if req.Network != nil {
		if _, err := policy.ParseMode(string(*req.Network)); err != nil {
			return err
		}
	}
	for flag, value := range map[string]*string{"idle": req.Idle, "shutdown-after": req.ShutdownAfter} {
		if value == nil || ownTime(*value) == "" {
			continue
		} else if _, err := settings.IdleTime(*value); err != nil {
			return invalid("%v", err).WithHint("try --%s 10m, or --%[1]s never", flag)
		}
	}
	if req.WakeAt != nil {
		_, err := wakeTime(*req.WakeAt)
		return err
	}
	return nil
}

// ownTime returns a sandbox's own idle time as it is kept: empty, if it is to follow the setting.
func ownTime(text string) string {
	if strings.EqualFold(text, "default") {
		return ""
	}
	return text
}

// wakeTime returns the zero time for never.
func wakeTime(text string) (time.Time, error) {
	if strings.EqualFold(text, units.Never) {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, invalid("%.60q is not an RFC 3339 time", text).WithHint("write one such as %s, or never", now().Add(time.Hour).Format(time.RFC3339))
	} else if time.Since(at) > time.Minute {
		return at, invalid("%s has passed", text).WithHint("give a time to come")
	}
	return at.UTC(), nil
}

func checkProcess(req api.ProcessRequest) error {
	switch {
	case len(req.Argv) == 0 && req.Terminal == nil:
		return invalid("no command given").WithHint("lull run NAME -- COMMAND")
	case req.Name != "" && !api.LegalName(req.Name):
		return illegalName(req.Name, "web")
	case req.Restart != "" && !slices.Contains(api.RestartPolicies, req.Restart):
		return invalid("there is no restart policy %.40q", req.Restart).WithHint("use one of %v", api.RestartPolicies)
	}
	return checkCommand(req.Argv, req.Env, req.User, req.Workdir)
}

func checkCommand(argv []string, env map[string]string, user, workdir string) error {
	return cmp.Or(checkArgv(argv), checkEnv(env), checkStrings("user or folder", []string{user, workdir}))
}

func checkEnv(env map[string]string) error {
	for name := range env {
		if name == "" || strings.Contains(name, "=") {
			return invalid("%.60q is not the name of a variable", name).WithHint("use --env NAME=VALUE")
		}
	}
	return checkStrings("environment", envList(env))
}

func checkArgv(argv []string) error {
	if len(argv) > 0 && argv[0] == "" {
		return invalid("the command's name is empty").WithHint("put the command after --")
	}
	return checkStrings("command", argv)
}

func checkStrings(what string, list []string) error {
	size := 0
	for _, s := range list {
		if strings.ContainsRune(s, 0) {
			return invalid("the %s holds a NUL byte", what).WithHint("pass such data on standard input")
		}
		size += len(s) + 1
	}
	if size > maxCommandBytes {
		return invalid("the %s is over 1 MiB", what).WithHint("pass large data on standard input")
	}
	return nil
}
