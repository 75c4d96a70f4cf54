package gvisor

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/enginetest"
	"lull/internal/engine/keepers"
	"lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

var (
	// The comma and the colon are overlayfs's separators, and the length is past a socket's.
	root     = filepath.Join(testkit.Must(os.MkdirTemp("", "lull-")), "a,b:c "+strings.Repeat("long", 25))
	ownBuild build.Build
)

func TestMain(m *testing.M) {
	_, programs, err := fixture.Build()
	if err == nil {
		ownBuild, err = build.Install(os.DirFS(programs), filepath.Join(root, "builds"))
	}
	if err == nil {
		err = enginetest.Prepare(open())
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

func open() engine.Engine { return testkit.Must(New(root, ownBuild)) }

func TestConformance(t *testing.T) { enginetest.Run(t, open) }

func TestBlame(t *testing.T) { enginetest.RunBlame(t, open) }

func TestDamagedMemoryIsRefusedAndKept(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	pid := s.Sh("sleep 600 >/dev/null 2>&1 & echo $!")
	s.Hibernate()
	flip := func(b []byte) []byte { return append(append([]byte{}, b[:len(b)-9]...), "different"...) }
	for file, damage := range map[string]func([]byte) []byte{
		control.KernelFile:    flip,
		control.PageIndexFile: flip,
		control.PagesFile:     func(b []byte) []byte { return b[:len(b)/2] },
		keepers.ManifestFile: func(b []byte) []byte {
			return []byte(strings.Replace(string(b), `"generation":"`, `"generation":"x`, 1))
		},
	} {
		path := filepath.Join(root, keepers.DisksDir, s.Spec.ID, keepers.MemoryDir, file)
		whole := testkit.Must(os.ReadFile(path))
		testkit.OK(t, os.WriteFile(path, damage(whole), 0o600))
		testkit.Contains(t, fmt.Sprint(s.Launch(s.Engine.Restore)), "saved memory cannot be used")
		testkit.Equal(t, s.Engine.Facts(s.Spec.ID), engine.Facts{Saved: true})
		testkit.OK(t, os.WriteFile(path, whole, 0o600))
	}
	s.Wake()
	testkit.Equal(t, s.Sh("pgrep sleep"), pid)
}

func TestWakeUsesTheBuildThatSaved(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	s.Hibernate()
	newer := testkit.Must(New(root, ownBuild.Sibling("newer-and-absent")))
	testkit.Contains(t, fmt.Sprint(testkit.Must(newer.Tidy(context.Background()))), ownBuild.ID())
	s.Engine = newer
	s.Wake()
	testkit.Equal(t, s.Sh("echo awake"), "awake")
}

func TestHostProcessesAreConfined(t *testing.T) {
	s := enginetest.New(t, open)
	s.Boot()
	keeper := fmt.Sprint(s.Engine.(*Engine).KeeperPID(s.Spec.ID))
	pids := []string{keeper}
	for _, list := range testkit.Must(filepath.Glob("/proc/" + keeper + "/task/*/children")) {
		pids = append(pids, strings.Fields(string(testkit.Must(os.ReadFile(list))))...)
	}
	testkit.Equal(t, len(pids), 2)
	for i, capabilities := range []string{"000000000000001f", "000000000008001f"} {
		for _, status := range testkit.Must(filepath.Glob("/proc/" + pids[i] + "/task/*/status")) {
			testkit.Contains(t, string(testkit.Must(os.ReadFile(status))), "Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t"+capabilities)
		}
		testkit.Equal(t, len(testkit.Must(os.ReadDir("/proc/"+pids[i]+"/root"))), 0)
		testkit.Equal(t, len(testkit.Must(os.ReadDir("/proc/"+pids[i]+"/cwd"))), 0)
		for _, namespace := range []string{"user", "mnt", "net", "pid", "ipc", "uts"} {
			if testkit.Must(os.Readlink("/proc/"+pids[i]+"/ns/"+namespace)) == testkit.Must(os.Readlink("/proc/self/ns/"+namespace)) {
				t.Errorf("process %d shares the host's %s namespace", i, namespace)
			}
		}
	}
}
