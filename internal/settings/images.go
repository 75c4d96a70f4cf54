package settings

import (
	"slices"
	"strconv"
	"strings"

	"lull/internal/agent"
	"lull/internal/image"
)

// The keys that name an image or an agent.

const (
	memoryPrefix, memorySuffix = "images.", ".memory_mib"
	usualMemoryMiB             = 1024
)

func memoryKey(image string) string { return memoryPrefix + image + memorySuffix }

// AgentFiles is the key that lists the user's files to carry in for an agent.
func AgentFiles(agent string) string { return "agents." + agent + ".files" }

func memoryDefinition(name string) definition {
	mib := usualMemoryMiB
	if a, _, ok := agent.OfImage(name); ok {
		mib = a.MemoryMiB
	}
	return definition{memoryKey(name), strconv.Itoa(mib), "the memory limit of a new sandbox of " + name + ", or of an image made from it", mebibytes}
}

func agentDefinitions() (all []definition) {
	for _, a := range agent.All() {
		about := "your files in " + a.Own.Folder + " to carry in, with commas: " + strings.Join(a.Own.Carried, ", ")
		all = append(all, memoryDefinition(a.Name), definition{AgentFiles(a.Name), "", about, a.Own.CleanChoice})
	}
	return all
}

// defineMemory takes the key of any image, however that is spelled.
func defineMemory(key string) (definition, bool) {
	name, hasPrefix := strings.CutPrefix(key, memoryPrefix)
	name, hasSuffix := strings.CutSuffix(name, memorySuffix)
	if !hasPrefix || !hasSuffix {
		return definition{}, false
	}
	name, err := ImageName(name)
	return memoryDefinition(name), err == nil
}

// ImageName is image.CleanName, and also spells an agent on lab as the agent alone.
func ImageName(text string) (string, error) {
	name, err := image.CleanName(text)
	return strings.TrimSuffix(name, "+"+image.Lab), err
}

// MemoryMiB returns an image's own memory setting, and whether the user has set it.
func (s *Settings) MemoryMiB(image string) (mib int, set bool) {
	s.mu.Lock()
	_, set = s.values[memoryKey(image)]
	s.mu.Unlock()
	return s.Int(memoryKey(image)), set
}

// otherKeys returns those that are set, and not among listed.
func (s *Settings) otherKeys(listed []string) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.values {
		if _, ok := defineMemory(key); ok && !slices.Contains(listed, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
