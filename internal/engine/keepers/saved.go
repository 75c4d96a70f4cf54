package keepers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"gvisor.dev/gvisor/pkg/cpuid"

	"lull/internal/build"
	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
)

// Saved begins the manifest of a saved memory. The folder that holds it appears, by a
// rename, only once all is synced.
type Saved struct {
	Format int `json:"format"`
	Origin
	Arch        string `json:"arch"`
	CPUFeatures string `json:"cpu_features"`
	// Generation is that of the disk which this memory belongs with.
	Generation string `json:"generation"`
}

// Saved describes the memory of a machine of this origin.
func (o Origin) Saved(format int, cpuFeatures, generation string) Saved {
	return Saved{Format: format, Origin: o, Arch: runtime.GOARCH, CPUFeatures: cpuFeatures, Generation: generation}
}

// KeepMemory makes a synced draft a sandbox's saved memory.
func (s *Site) KeepMemory(id, draft string) error {
	if err := s.DropMemory(id); err != nil {
		return err
	}
	return durable.Rename(draft, s.Path(DisksDir, id, MemoryDir))
}

// DropMemory implements engine.Engine.
func (s *Site) DropMemory(id string) error {
	retired := s.Scratch()
	if err := os.Rename(s.Path(DisksDir, id, MemoryDir), retired); err != nil {
		return IgnoreMissing(err)
	}
	err := durable.SyncDir(s.Path(DisksDir, id))
	// A power cut might bring it back, so it must not pass for retired.
	if err != nil && os.Rename(retired, s.Path(DisksDir, id, MemoryDir)) == nil {
		return err
	}
	// Freeing the blocks is slow, and nothing waits for it.
	go func() { _ = os.RemoveAll(retired) }()
	return err
}

// HasMemory reports whether a sandbox has saved memory.
func (s *Site) HasMemory(id string) bool {
	_, err := os.Lstat(s.Path(DisksDir, id, MemoryDir, ManifestFile))
	return err == nil
}

// Unrestorable returns an engine.Unrestorable.
func Unrestorable(format string, args ...any) error {
	return engine.Unrestorable{Reason: fmt.Sprintf(format, args...)}
}

// Damaged says that a file of saved memory is not as it was saved.
func Damaged(path string) error { return Unrestorable("%s %v", path, errDamaged) }

// Lasting tells a file that is missing or damaged from one that cannot be read just now.
func Lasting(err error) error {
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return Unrestorable("%s is missing", missing.Path)
	} else if errors.Is(err, errDamaged) {
		return Unrestorable("%v", err)
	}
	return err
}

// CheckFit says why memory cannot be restored here, by an engine that knows formats up to that
// one, on the disk of that generation.
func (s *Site) CheckFit(m Saved, format int, generation string) error {
	switch {
	case m.Format > format:
		return Unrestorable("a newer Lull saved it")
	case m.Generation != generation:
		return Unrestorable("it was saved with another disk")
	case m.Arch != runtime.GOARCH:
		return Unrestorable("it was saved on %s", m.Arch)
	}
	var missing []string
	for name := range strings.SplitSeq(m.CPUFeatures, ",") {
		// Another build's gVisor may have other names, and checks for itself.
		if has, known := CPUFeatures()[name]; !has && (known || m.Build == s.Build.ID() && name != "") {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return Unrestorable("it was saved on a CPU with features that this one lacks: %s", strings.Join(missing, ", "))
	}
	for _, program := range append([]string{build.Guest}, s.programs...) {
		if _, err := os.Stat(s.Build.Sibling(m.Build).Program(program)); err != nil {
			return err
		}
	}
	return nil
}

// CPUFeatures says, of each CPU feature that gVisor knows, whether a saved guest may have had it.
var CPUFeatures = sync.OnceValue(func() map[string]bool {
	cpuid.Initialize()
	has := map[string]bool{}
	for _, f := range cpuid.AllFeatures() {
		// No guest can use these two, and gVisor overlooks them.
		has[f.String()] = cpuid.HostFeatureSet().HasFeature(f) || slices.Contains([]string{"vmx", "svm"}, f.String())
	}
	return has
})

// Inspect has check look at a sandbox's saved memory. That may be retired or replaced meanwhile,
// and is not then called damaged.
func (s *Site) Inspect(id string, check func() error) error {
	folder := s.Path(DisksDir, id, MemoryDir)
	before, err := os.Open(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return engine.ErrNoMemory
	} else if err != nil {
		return err
	}
	defer control.CloseFiles(before)
	err = check()
	was, _ := before.Stat()
	if is, _ := os.Stat(folder); err != nil && !os.SameFile(was, is) {
		return engine.ErrNoMemory
	}
	return err
}
