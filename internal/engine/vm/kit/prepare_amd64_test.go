package kit_test

import (
	"context"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"lull/api"
	"lull/internal/engine/vm/kit"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

// inRoot runs a program with nothing of the host's in sight but a folder, at /usr.
func inRoot(t *testing.T, usr string, argv ...string) string {
	root := t.TempDir()
	const script = `cd "$0"; mkdir usr; mount --bind "$1" usr; ln -s usr/lib usr/lib64 .; shift; exec /usr/sbin/chroot . "$@"`
	output, err := exec.Command("unshare", append([]string{"-rm", "sh", "-ec", script, root, usr}, argv...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestAKitStandsAlone(t *testing.T) {
	dir, tools := t.TempDir(), t.TempDir()
	OK(t, fixture.PlantKit(dir))
	k, _ := kit.Current(dir)
	Contains(t, kit.Check(dir).Detail, "QEMU 10.", "Linux 6.12.", k.ID())
	Contains(t, inRoot(t, k.Path(kit.Programs), kit.QEMU, "-machine", "help"), "microvm")
	kernel := Must(elf.Open(k.Path(kit.Kernel)))
	Contains(t, string(Must(kernel.Section(".notes").Data())), "\x12\x00\x00\x00Xen")
	OK(t, kernel.Close())
	Equal(t, Must(os.Stat(k.Path(kit.Empty))).Sys().(*syscall.Stat_t).Blocks < 2048, true)

	dump := exec.Command("usr/lib64/ld-linux-x86-64.so.2", "--library-path", "usr/lib/x86_64-linux-gnu", "usr/sbin/debugfs", "-R", "rdump / "+tools, kit.Tools)
	dump.Dir = string(k)
	OK(t, dump.Run())
	release := filepath.Base(Must(filepath.Glob(tools + "/lib/modules/*"))[0])
	Contains(t, inRoot(t, tools, "/usr/sbin/modprobe", "--set-version", release, "--show-depends", "fs-overlay"), "overlay.ko")
	Contains(t, inRoot(t, tools, "/usr/sbin/e2fsck", "-V"), "e2fsck 1.")
}

func standIn(t *testing.T, script string) {
	bin := t.TempDir()
	OK(t, os.WriteFile(bin+"/mmdebstrap", []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", bin)
}

func TestAFailureLeavesNothingAndHasAHint(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'E: no mirror' >&2; exit 1":                   "no mirror",
		"echo 'write: No space left on device' >&2; exit 1": "no room",
		"exec /usr/bin/yes":                                 "invalid tar header",
		"exit 0":                                            "qemu-system",
	} {
		dir := t.TempDir()
		standIn(t, script)
		_, err := kit.Prepare(t.Context(), dir, func(string) {})
		Contains(t, api.AsError(err).Message, want)
		Equal(t, api.AsError(err).Hint != "", true)
		Equal(t, len(Must(os.ReadDir(dir))), 0)
	}
}

func TestPrepareCanBeCanceled(t *testing.T) {
	standIn(t, "echo 'I: waiting...' >&2; exec /bin/sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir := t.TempDir()
	_, err := kit.Prepare(ctx, dir, func(step string) {
		if step == "waiting" {
			cancel()
		}
	})
	Equal(t, err, context.Canceled)
	Equal(t, len(Must(os.ReadDir(dir))), 0)
}

func TestWithoutMmdebstrap(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := kit.Prepare(t.Context(), t.TempDir(), func(string) {})
	Equal(t, api.IsCode(err, api.CodeUnsupported), true)
	check := kit.Check(t.TempDir())
	Equal(t, check.Status, api.CheckWarning)
	Contains(t, check.Fix, "install mmdebstrap")
}
