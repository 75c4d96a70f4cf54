package vm

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/enginetest"
	"lull/internal/engine/gvisor"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
	"lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

var (
	// The comma is QEMU's separator, and the length is past a socket's.
	root     = filepath.Join(testkit.Must(os.MkdirTemp("", "lull-")), "a,b:c "+strings.Repeat("long", 25))
	ownBuild build.Build
)

func TestMain(m *testing.M) {
	_, programs, err := fixture.Build()
	if err == nil {
		ownBuild, err = build.Install(os.DirFS(programs), filepath.Join(root, "builds"))
	}
	if err == nil {
		err = errors.Join(enginetest.Prepare(open()), fixture.PlantKit(filepath.Join(root, Name, kitsDir)))
	}
	code := 1
	if err != nil {
		log.Print(err)
	} else {
		code = m.Run()
	}
	_ = fixture.RemoveAll(filepath.Dir(root))
	os.Exit(code)
}

func openWith(b build.Build, accel string) *Engine {
	images := testkit.Must(gvisor.New(filepath.Join(root, gvisor.Name), b))
	return testkit.Must(New(Options{Root: filepath.Join(root, Name), Build: b, Images: images, Accel: func() string { return accel }}))
}

func open() engine.Engine { return openWith(ownBuild, control.TCG) }

// quick is the part of the suite that always runs. Emulated, all of it takes too long for that.
var quick = []string{
	"the guest sees its limits and two network cards",
	"saved memory stands until a thaw, and not after",
	"a stream loses and repeats nothing across wakes",
	"a new host takes over a machine",
	"starts share no randomness or boot id",
	"files never depend on saved memory",
	"a copy with memory has the programs and their open files",
	"the root disk and the state disk are copied apart",
	"frames as large as the MTU pass both ways, after a wake too",
	"a held file still reaches the host after a wake",
	"nothing that the guest writes is privileged, and links lead nowhere on the host",
}

func TestConformance(t *testing.T) {
	if fixture.Engine() == Name {
		enginetest.Run(t, open)
	} else {
		enginetest.Run(t, open, quick...)
	}
}

func fileOf(s *enginetest.Sandbox, names ...string) string {
	return filepath.Join(append([]string{root, Name, keepers.DisksDir, s.Spec.ID}, names...)...)
}

func TestDamagedMemoryIsRefusedAndKept(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	pid := s.Sh("sleep 600 >/dev/null 2>&1 & echo $!")
	s.Hibernate()
	// The kernel's text begins at 16 MiB.
	for path, offset := range map[string]int64{fileOf(s, control.RAMFile): 17 << 20, fileOf(s, keepers.MemoryDir, control.DevicesFile): 100} {
		f, was := testkit.Must(os.OpenFile(path, os.O_RDWR, 0)), make([]byte, 9)
		testkit.Must(f.ReadAt(was, offset))
		testkit.Must(f.WriteAt([]byte("different"), offset))
		testkit.Contains(t, fmt.Sprint(s.Launch(s.Engine.Restore)), "saved memory cannot be used", "is damaged")
		testkit.Equal(t, s.Engine.Facts(s.Spec.ID), engine.Facts{Saved: true})
		testkit.Must(f.WriteAt(was, offset))
		testkit.OK(t, f.Close())
	}
	s.Wake()
	testkit.Equal(t, s.Sh("pgrep sleep"), pid)
}

func TestARestoreWritesNothingUntilItsThaw(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	s.Hibernate()
	written := func() (times [3]int64) {
		for i, name := range []string{control.RAMFile, control.RootDisk + control.DiskSuffix, control.StateDisk + control.DiskSuffix} {
			times[i] = testkit.Must(writtenAt(fileOf(s, name)))
		}
		return times
	}
	before := written()
	testkit.OK(t, s.Launch(s.Engine.Restore))
	testkit.OK(t, errors.Join(s.Machine.Freeze(t.Context()), s.Machine.Save(t.Context())))
	s.Copy(engine.CopySpec{Root: s.Spec.ID}, func() { s.Kill() })
	testkit.Equal(t, written(), before)
}

func TestOnlyACrashHasTheDisksChecked(t *testing.T) {
	s := enginetest.New(t, open)
	checks := func() int {
		s.Boot()
		return strings.Count(s.Console(), "checking the disk")
	}
	testkit.Equal(t, checks(), 0)
	s.Sh("echo kept > /file; sync")
	testkit.OK(t, unix.Kill(s.Engine.(*Engine).KeeperPID(s.Spec.ID), unix.SIGKILL))
	<-s.Machine.Done()
	s.Kill()
	testkit.Equal(t, checks(), 2)
	testkit.Equal(t, s.Sh("cat /file"), "kept")
	s.Kill()
	testkit.Equal(t, checks(), 0)
}

func TestQEMUIsConfined(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	keeper := fmt.Sprint("/proc/", s.Engine.(*Engine).KeeperPID(s.Spec.ID))
	qemu := "/proc/"
	for _, list := range testkit.Must(filepath.Glob(keeper + "/task/*/children")) {
		qemu += strings.TrimSpace(string(testkit.Must(os.ReadFile(list))))
	}
	for process, capabilities := range map[string]string{keeper: "000000000000001f", qemu: "0000000000000000"} {
		for _, path := range testkit.Must(filepath.Glob(process + "/task/*/status")) {
			// A worker thread may have ended.
			if status, err := os.ReadFile(path); err == nil {
				testkit.Contains(t, string(status), "Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t"+capabilities)
			}
		}
		for _, namespace := range []string{"user", "mnt", "net", "pid", "ipc", "uts"} {
			if testkit.Must(os.Readlink(process+"/ns/"+namespace)) == testkit.Must(os.Readlink("/proc/self/ns/"+namespace)) {
				t.Errorf("%s shares the host's %s namespace", process, namespace)
			}
		}
	}
	for _, sig := range control.ShutdownSignals {
		testkit.OK(t, unix.Kill(testkit.Must(strconv.Atoi(filepath.Base(qemu))), sig.(unix.Signal)))
	}
	testkit.Equal(t, s.Sh("echo alive"), "alive")
	var names []string
	for _, entry := range testkit.Must(os.ReadDir(qemu + "/root")) {
		names = append(names, entry.Name())
	}
	testkit.Equal(t, strings.Join(names, " "), "dev exchange lib lib64 ram root.base root.qcow2 state.base state.qcow2 tools.ext4 usr")
	for _, path := range []string{"new", "root.base", "tools.ext4", kit.QEMU} {
		if f, err := os.OpenFile(filepath.Join(qemu, "root", path), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			t.Errorf("QEMU can write %s", f.Name())
		}
	}
	for _, fd := range testkit.Must(filepath.Glob(qemu + "/fd/*")) {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/") && target != os.DevNull && !slices.Contains(names, target[1:]) {
			t.Errorf("QEMU holds %s", target)
		}
	}
}

func TestAFailureOfKVMIsRememberedUntilTheHostRestarts(t *testing.T) {
	e := &Engine{Site: testkit.Must(keepers.NewSite(t.TempDir(), ownBuild, nil))}
	testkit.Equal(t, e.noteKVM(unix.ENOSPC), error(unix.ENOSPC))
	testkit.OK(t, e.knownFailure())
	testkit.Contains(t, fmt.Sprint(e.noteKVM(errors.New("no boot"))), "needs KVM", "no boot")
	testkit.Contains(t, api.AsError(e.knownFailure()).Hint, "lull doctor", "engine.vm.accel tcg")
	testkit.OK(t, keepers.WriteJSON(e.Path(verdictFile), verdict{HostBoot: "earlier", Failure: "no boot"}))
	testkit.OK(t, e.knownFailure())
	testkit.OK(t, e.noteKVM(nil))
	testkit.Equal(t, fmt.Sprint(e.noteKVM(errors.New("a passing fault"))), "a passing fault")
	testkit.OK(t, e.knownFailure())
}
