package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

func (w *world) points(name string) string {
	var names []string
	for _, p := range decode[[]api.Point](w, "point", "ls", name) {
		names = append(names, p.Name)
	}
	return strings.Join(names, " ")
}

// leftovers lists what the store holds for disks, points and their logs.
func (w *world) leftovers() string {
	return w.onHost("cd store; mkdir -p processes baselines; find */disks processes baselines -mindepth 1 -maxdepth 1")
}

func TestPointsUndoAndAreUndone(t *testing.T) {
	forRootAndOwner(t, "", func(w *world, asOwner func(string) string) {
		const state = "/.lull-state/history"
		w.sh("a", "echo good > /file; install -d -o 1000 -m 700 /private; touch /private/f; mkdir -p /.lull-state; echo first > "+state)
		w.lull("run", "a", "-d", "--name", "web", "--restart", "always", "--", "sh", "-c", "cat /file; exec sleep 600")
		intact := w.startMarker("a")
		w.lull("point", "take", "a")
		Equal(w, decode[api.Point](w, "point", "take", "a", "live", "--memory").Memory, true)
		intact()
		w.is("a", api.Running, "user_create")

		w.sh("a", "echo bad > /file; rm -r /private; echo second >> "+state+"; echo mine > /workspace/shared; pkill python3")
		later := w.startMarker("a")
		show := func() string { return w.sh("a", "cat /file "+state+" /workspace/shared | xargs") }
		Contains(w, w.try("point", "revert", "a", "p1").stderr, "lull point revert a before-revert-1")
		w.is("a", api.Running, "user_revert")
		Equal(w, show()+w.sh("a", "stat -c '%u %a' /private; ! pgrep python3"), "good first second mine1000 700")
		Equal(w, w.process("web").State, api.ProcessRunning)

		// Programs come back only with the state disk that they ran on.
		w.lull("point", "revert", "a", "live")
		intact()
		Equal(w, show()+w.lull("logs", "a", "web"), "good first minegood")
		w.lull("point", "revert", "a", "before-revert-1")
		later()
		Equal(w, show(), "bad first second mine")

		w.lull("reset", "a", "-y")
		w.is("a", api.Stopped, "user_reset")
		Equal(w, w.sh("a", "test ! -e /file; cat "+state+" | xargs"), "first second")
		Equal(w, w.points("a"), "p1 live before-revert-2 before-revert-3 before-reset-1")
		w.lull("stop", "a")
		w.lull("host", "stop")
		w.lull("point", "revert", "a", "live", "--no-point", "-y")
		w.is("a", api.Hibernated, "user_revert")
		intact()
		w.lull("point", "rm", "a", "live")
		w.lull("point", "revert", "a", "before-reset-1")
		Equal(w, w.sh("a", "cat /file"), "bad")
		w.checkHistory("a")
		w.lull("rm", "a", "-y")
		Equal(w, w.leftovers()+w.points("a")+asOwner("cat shared"), "mine")
	})
}

func TestPointsAreRefusedClearlyAndWakeNothing(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	intact := w.startMarker("a")
	for i, verb := range []api.Verb{api.Pause, api.Sleep, api.Hibernate} {
		w.do("a", verb)
		before := w.inspect("a")
		w.lull("point", "take", "a", "--memory")
		w.is("a", before.State, before.Reason)
		w.lull("fork", "a", string(verb), "--from-point", fmt.Sprint("p", i+1))
	}
	w.lull("point", "revert", "a", "p2")
	intact()
	w.lull("stop", "a")
	w.refused(1, words("point take a --memory"), "no memory to keep")
	w.refused(1, words("point take a p1"), "already has a point p1")
	w.refused(2, words("point take a Big"), "try the name big")
	w.refused(1, words("point revert a missing"), "lull point ls a")
	w.refused(1, words("point revert a p1 --no-point"), "will be lost", "--yes")
	w.refused(1, words("rebuild a"), "will be lost", "lull rebuild --yes a")
	w.refused(1, words("point rm nobody p1"), "no sandbox")
	w.is("a", api.Stopped, "user_stop")
}

func TestTemplatesOutliveTheirSandboxAndRebuildMovesOn(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	intact := w.startMarker("a")
	w.sh("a", "echo one > /tool; rm -r /usr/share/doc; mkdir -p /.lull-state; touch /.lull-state/login")
	first := decode[api.Image](w, "template", "create", "a", "kit")
	intact()
	w.lull("create", "b", "--image", "kit")
	w.sh("a", "echo two > /tool")
	second := decode[api.Image](w, "template", "create", "a", "kit")
	w.refused(2, words("template create a lab"), "lab")
	w.lull("rm", "-f", "a")
	Equal(t, w.sh("b", "test ! -e /usr/share/doc -a ! -e /.lull-state/login; test ! -e /.lull-state || mountpoint -q /.lull-state; touch /mine; cat /tool /etc/hostname | xargs"), "one b")

	w.lull("rebuild", "b", "-y")
	Equal(t, w.inspect("b").ImageBuild+w.sh("b", "test ! -e /mine; cat /tool"), second.Build+"two")
	// The point is all that still needs the first build.
	w.lull("image", "prune")
	w.lull("point", "revert", "b", "before-rebuild-1")
	Equal(t, w.inspect("b").ImageBuild+w.sh("b", "test -e /mine; cat /tool"), first.Build+"one")

	Contains(t, w.lull("template", "ls"), "kit")
	w.lull("template", "rm", "kit")
	w.refused(1, words("rebuild b -y"), "was removed", "--image")
	w.refused(1, words("template rm lab"), "no template")
	w.lull("reset", "b", "-y")
	Equal(t, w.sh("b", "cat /tool"), "one")
	w.lull("rebuild", "b", "-y", "--image", "lab")
	Equal(t, w.inspect("b").Image+w.sh("b", "test ! -e /tool"), "lab")
}

func TestAKilledHostLosesNoDiskToAPointOrARevert(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(5, 0))
	w.lull("create", "a", "--start")
	w.sh("a", "echo base > /file")
	w.lull("point", "take", "a", "base", "--memory")
	commands := []string{"point take a --memory", "point revert a base", "reset a -y"}
	for round := range 9 {
		mark, host := fmt.Sprint("round-", round), w.host().PID
		w.sh("a", "echo "+mark+" > /file")
		cmd := w.command(words(commands[round%len(commands)])...)
		OK(t, cmd.Start())
		time.Sleep(time.Duration(10+random.IntN(70)) * time.Millisecond)
		w.kill(host)
		_ = cmd.Wait()
		// What it had is still there, or is its newest point.
		if w.sh("a", "cat /file 2>/dev/null || true") != mark {
			points := words(w.points("a"))
			w.lull("point", "revert", "a", points[len(points)-1])
			Equal(t, w.sh("a", "cat /file"), mark)
		}
		Equal(t, w.onHost("ls "+inStore("disks")+" | wc -l"), fmt.Sprint(1+len(words(w.points("a")))))
	}
}

// onOwnFileSystem returns a world whose store is on a file system that mkfs makes in "disk". That
// has mib beside what the engine needs.
func onOwnFileSystem(t *testing.T, mib int, mkfs string) (w *world) {
	needRoot(t)
	// Registered first, so that it runs once the world has cleared up.
	t.Cleanup(func() { _ = syscall.Unmount(w.home, syscall.MNT_DETACH) })
	w = emptyWorld(t)
	w.onHost(fmt.Sprintf("truncate -s %dM disk; %s disk; mkdir store; mount -o loop disk store", mib+subject.machineMiB+subject.preparedMiB, mkfs))
	w.copyTemplate()
	w.onHost(fmt.Sprintf(`over=$(($(df -m --output=avail store | tail -1) - %d)); ((over <= 0)) || fallocate -l ${over}M store/ballast`, mib+subject.machineMiB))
	return w
}

func TestCopiesShareBlocksWhereTheyCanAndFailCleanlyWhereThereIsNoRoom(t *testing.T) {
	const data = "head -c 150M /dev/urandom > /data; "
	w := onOwnFileSystem(t, 320, "mkfs.xfs -q")
	w.lull("create", "a", "--start")
	sum := w.sh("a", data+"md5sum < /data")
	w.lull("point", "take", "a")
	w.lull("fork", "a", "f", "--count", "2")
	w.sh("f-1", "echo changed | dd of=/data conv=notrunc status=none")
	Equal(t, w.sh("f-2", "md5sum < /data")+w.sh("a", "md5sum < /data"), sum+sum)

	w = onOwnFileSystem(t, 260, "mkfs.ext4 -q -m 0")
	w.lull("create", "a", "--start")
	intact := w.startMarker("a")
	w.sh("a", data+"sync")
	for _, command := range []string{"point take a --memory", "fork a b", "template create a kit"} {
		w.refused(1, words(command), "free some space")
		intact()
	}
	Equal(t, w.points("a")+fmt.Sprint(len(Must(w.api.List(w.ctx, true))))+w.onHost("find store/*/trash -mindepth 1"), "1")
	// A reset's own point takes no more room.
	w.lull("reset", "a", "-y")
	Equal(t, w.points("a"), "before-reset-1")
}

func TestDiskLimit(t *testing.T) {
	needRoot(t)
	w := newWorld(t)
	Equal(t, decode[api.Sandbox](w, "create", "a", "--start", "--disk", "48M").Limits.Disk, true)
	full := func(w *world, name string) {
		t.Helper()
		Contains(t, w.sh(name, "head -c 48M /dev/zero 2>&1 > /over || true; rm /over"), "No space left")
	}
	intact := w.startMarker("a")
	w.sh("a", "head -c 20M /dev/zero > /data")
	full(w, "a")
	w.lull("point", "take", "a", "--memory")
	w.lull("fork", "a", "b")
	full(w, "b")
	w.kill(w.host().PID)
	w.lull("point", "revert", "a", "p1")
	intact()
	full(w, "a")

	Contains(t, w.lull("set", "a", "--disk", "16M"), "next start")
	if subject.reservesDisks {
		w.refused(1, words("restart a"), "do not fit", "lull set a --disk")
	} else {
		w.lull("restart", "a")
		Contains(t, w.sh("a", "head -c 1M /dev/zero 2>&1 > /over || true; rm -f /over"), "No space left")
		w.lull("stop", "a")
	}
	w.lull("set", "a", "--disk", "none")
	Equal(t, w.sh("a", "head -c 48M /dev/zero >> /data; stat -c %s /data"), fmt.Sprint(68<<20))
	Equal(t, w.inspect("a").Limits.Disk, false)
	w.refused(2, words("set a --disk 1M"), "16 MiB")
	if !subject.reservesDisks {
		plain := ownersWorld(t)
		Equal(t, decode[api.Sandbox](plain, "create", "a", "--disk", "48M").Limits.Disk, true)
		full(plain, "a")
		return
	}
	w.lull("set", "a", "--disk", "15T")
	w.refused(1, words("restart a"), "reserved whole")
	w.lull("rm", "-f", "a")
	w.lull("rm", "-f", "b")
	w.eventually("the loop devices go", func() bool { return !strings.Contains(w.onHost("losetup"), w.home) })

	plain := ownersWorld(t)
	Contains(t, plain.try("create", "a", "--disk", "1G").stderr, "not in force", "only root")
	Equal(t, plain.inspect("a").Limits.Disk, false)
}
