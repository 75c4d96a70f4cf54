// Package settings is a store's configuration: the keys, their defaults and what
// each accepts.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/fittings"
	"lull/internal/image"
	"lull/internal/policy"
	"lull/internal/registries"
	"lull/internal/store"
	"lull/internal/units"
)

// The keys.
const (
	DefaultImage   = "defaults.image"
	DefaultEngine  = "defaults.engine"
	VMAccel        = "engine.vm.accel"
	DefaultCPUs    = "defaults.cpus"
	DefaultNetwork = "defaults.network"
	PreviewPort    = "ports.preview"
	ProjectsDir    = "defaults.projects_dir"
	LabMemoryMiB   = "images.lab.memory_mib"
	IdleTimeout    = "host.idle_timeout"
	BootLogsKept   = "host.boot_logs_kept"
	CaptureEvery   = "host.screen_capture_every"
	TimeZone       = "sandbox.timezone"
	Sudo           = "sandbox.sudo"
	OpenLinks      = "bridges.open_links"
	Clipboard      = "bridges.clipboard"
	Registries     = "network.registries"
	AgentMaxAge    = "agents.max_age"
	AgentPrompts   = "agents.permission_prompts"
)

// IdleTimeoutVariable overrides IdleTimeout for the host that it is set for.
const IdleTimeoutVariable = "LULL_HOST_IDLE"

type definition struct {
	key, fallback, about string
	// clean checks a value and returns it as it is kept.
	clean func(string) (string, error)
}

var definitions = []definition{
	{DefaultImage, "lab", "the image of a new sandbox", ImageName},
	{DefaultEngine, "gvisor", "the engine of a new sandbox", oneOf("gvisor", "vm")},
	{VMAccel, "kvm", "what runs virtual machines; tcg emulates them, for tests: slow, and no security boundary", oneOf("kvm", "tcg")},
	{DefaultCPUs, "2", "the CPU limit of a new sandbox", between(1, api.MaxCPUs)},
	{DefaultNetwork, string(api.NetworkStandard), "what a new sandbox may reach: none, locked, standard or open", networkMode},
	{PreviewPort, "0", "the host's port for preview addresses; 0 picks one, and keeps it", between(0, 65535)},
	{ProjectsDir, "~/lull-workspaces", "where `lull new` makes each sandbox's folder", folder},
	{IdleTimeout, "5m", "how long the host stays with nothing to do; 0 is for ever", duration},
	{BootLogsKept, "5", "how many boots and wakes `lull console` keeps", between(1, 50)},
	{CaptureEvery, "5m", "how often a changed screen is saved; 0 is only before a doze", duration},
	{TimeZone, fittings.HostZone, "the time zone inside, from the next start or wake", zone},
	{Sudo, "true", "whether user 1000 has sudo inside, from the next start or wake", boolean},
	{OpenLinks, "true", "whether a sandbox may open links in the host's browser", boolean},
	{Clipboard, "true", "whether a sandbox may copy to the clipboard", boolean},
	{Registries, "", "package registries beside those that are learned: URLs or rules, with commas", registryList},
	{DockerMirror, "", "the URL of a registry to pull from in Docker Hub's place", mirrorURL},
	{AgentMaxAge, "30d", "the age at which an agent image is out of date, or never", duration},
	{AgentPrompts, "false", "whether an agent asks before it acts, from the next start or wake", boolean},
	memoryDefinition(image.Lab),
}

// listed returns the settings that are shown even if they are not set.
var listed = sync.OnceValue(func() []definition {
	return slices.Concat(definitions, idleDefinitions, pressureDefinitions, agentDefinitions())
})

// Settings is one store's configuration.
type Settings struct {
	store *store.Store

	mu     sync.Mutex
	values map[string]string
}

// Load reads the configuration.
func Load(s *store.Store) (*Settings, error) {
	if value := os.Getenv(IdleTimeoutVariable); value != "" {
		if _, err := duration(value); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%s: %v", IdleTimeoutVariable, err).WithHint("export %s=5m", IdleTimeoutVariable)
		}
	}
	values, err := s.Settings()
	return &Settings{store: s, values: values}, err
}

func define(key string) (definition, error) {
	if i := slices.IndexFunc(listed(), func(d definition) bool { return d.key == key }); i >= 0 {
		return listed()[i], nil
	} else if d, ok := defineMemory(key); ok {
		return d, nil
	}
	return definition{}, api.Errorf(api.CodeNotFound, "there is no setting %q", key).WithHint("lull config ls")
}

// Get returns one setting.
func (s *Settings) Get(key string) (api.Setting, error) {
	d, err := define(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	value, set := s.values[d.key]
	if override := os.Getenv(IdleTimeoutVariable); key == IdleTimeout && override != "" {
		value = override
	} else if !set {
		value = d.fallback
	}
	return api.Setting{Key: d.key, Value: value, Default: d.fallback, About: d.about}, err
}

// All returns every setting.
func (s *Settings) All() []api.Setting {
	var keys []string
	for _, d := range listed() {
		keys = append(keys, d.key)
	}
	keys = append(keys, s.otherKeys(keys)...)
	all := make([]api.Setting, len(keys))
	for i, key := range keys {
		all[i], _ = s.Get(key)
	}
	return all
}

// Set checks and durably changes one setting.
func (s *Settings) Set(key, value string) error {
	d, err := define(key)
	if err != nil {
		return err
	}
	if value, err = d.clean(strings.TrimSpace(value)); err != nil {
		return api.Errorf(api.CodeInvalid, "%s: %v", key, err).WithHint("lull config set %s %s", key, cmp.Or(d.fallback, "VALUE"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.store.PutSetting(d.key, value); err != nil {
		return err
	}
	s.values[d.key] = value
	return nil
}

// Text returns the value of one of this package's keys.
func (s *Settings) Text(key string) string {
	setting, _ := s.Get(key)
	return setting.Value
}

// Int is Text for a number.
func (s *Settings) Int(key string) int {
	n, _ := strconv.Atoi(s.Text(key))
	return n
}

// Bool is Text for a switch.
func (s *Settings) Bool(key string) bool { return s.Text(key) == "true" }

// Duration is Text for a duration.
func (s *Settings) Duration(key string) time.Duration {
	d, _ := units.ParseDuration(s.Text(key))
	return d
}

// Folder is Text for a folder, with ~ expanded.
func (s *Settings) Folder(key string) (string, error) {
	rest, inHome := strings.CutPrefix(s.Text(key), "~/")
	if !inHome {
		return rest, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if !slices.Contains(choices, value) {
			return "", fmt.Errorf("%q is not one of: %s", value, strings.Join(choices, ", "))
		}
		return value, nil
	}
}

func between(low, high int) func(string) (string, error) {
	return func(value string) (string, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < low || n > high {
			return "", fmt.Errorf("%q is not a whole number from %d to %d", value, low, high)
		}
		return strconv.Itoa(n), nil
	}
}

func mebibytes(value string) (string, error) {
	if mib, err := units.ParseMiB(value); err == nil {
		value = strconv.Itoa(mib)
	}
	return between(api.MinMemoryMiB, api.MaxMemoryMiB)(value)
}

func duration(value string) (string, error) {
	_, err := units.ParseDuration(value)
	return value, err
}

func boolean(value string) (string, error) {
	switch strings.ToLower(value) {
	case "true", "on", "yes", "1":
		return "true", nil
	case "false", "off", "no", "0":
		return "false", nil
	}
	return "", fmt.Errorf("%q is neither true nor false", value)
}

func networkMode(value string) (string, error) {
	mode, err := policy.ParseMode(value)
	return string(mode), err
}

func zone(value string) (string, error) {
	if strings.EqualFold(value, fittings.HostZone) {
		return fittings.HostZone, nil
	}
	name, _, err := fittings.Zone(value)
	return name, err
}

func registryList(value string) (string, error) {
	_, kept, err := registries.ParseSetting(value)
	return kept, err
}

func folder(value string) (string, error) {
	if !filepath.IsAbs(value) && !strings.HasPrefix(value, "~/") {
		return "", errors.New("the folder must start with / or ~/")
	}
	return value, nil
}
