package enginetest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"lull/internal/engine"
	"lull/internal/testkit"
)

const (
	memoryMiB = 192
	// greed begins each program that tries for size bytes, five times the limit.
	greed = `
import ctypes, mmap, os, threading, time
size, libc = 1 << 30, ctypes.CDLL(None)
def private(size, flags=0): return mmap.mmap(-1, size, mmap.MAP_PRIVATE | flags)
def address(m): return ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(m)))
def fill(m): ctypes.memset(address(m), 1, len(m))
`
)

var hogs = map[string]string{
	"one memset":      "fill(private(size))",
	"eight threads":   "for t in [threading.Thread(target=fill, args=[private(size // 8)]) for _ in range(8)]: t.start()\ntime.sleep(30)",
	"a leak":          "kept = []\nfor _ in range(1024): kept.append(b'x' * (1 << 20)); time.sleep(0.001)",
	"pages mapped":    "m = private(size)\nfor i in range(0, size, 1 << 20): m[i] = 1\nfill(m)",
	"shared memory":   "fill(mmap.mmap(-1, size))",
	"MAP_POPULATE":    "fill(private(size, mmap.MAP_POPULATE))",
	"mlock":           "m = private(size); libc.mlock(address(m), size); fill(m)",
	"one read":        "os.read(os.open('/dev/zero', 0), size)",
	"a file read":     "f = open('/sparse', 'wb+'); f.truncate(size); f.read()",
	"a vector read":   "os.preadv(os.open('/sparse', 0), [private(size // 2), private(size // 2)], 0)",
	"random bytes":    "os.urandom(size)",
	"copies on write": "m = private(100 << 20); fill(m)\nif os.fork(): os._exit(128 + os.WTERMSIG(os.wait()[1]))\nos.write(os.open('/proc/self/oom_score_adj', 1), b'100'); fill(m)",
}

// bootWithBystander boots with a program that holds memory, and much that costs none. It
// returns a check that the same process still runs.
func (s *Sandbox) bootWithBystander() (intact func()) {
	s.Spec.MemoryMiB = memoryMiB
	s.Boot()
	s.Sh("truncate -s 1G /sparse")
	p := s.python(
		"import zlib; data = os.urandom(24 << 20)",
		"reserved = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE)",
		"for i in range(0, 1 << 30, 2 << 20): reserved[i] = 1",
		"os.ftruncate(os.memfd_create(''), 1 << 30)",
		"f = open('/sparse', 'rb'); mapped = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)",
	)
	const identity = "os.getpid(), zlib.crc32(data), mapped[0], mapped[-1]"
	before := p.ask(identity)
	return func() {
		s.Helper()
		p.expect(identity, before)
	}
}

func (c *command) killed(what string) {
	c.Helper()
	for c.exit == nil {
		c.receive()
	}
	if c.exit.Code != 137 {
		c.Fatalf("%s: exit code %d: %.2000s\nconsole:\n%s", what, c.exit.Code, &c.output, c.Console())
	}
}

func (s *Sandbox) hog(name string) *command { return s.start("python3", "-c", greed+hogs[name]) }

func (s *Sandbox) killsAlone(programs map[string]string) {
	intact := s.bootWithBystander()
	for name, program := range programs {
		s.start("python3", "-c", greed+program).killed(name)
		intact()
	}
	testkit.Equal(s, len(regexp.MustCompile(`(?i)out of memory: killed.*python3`).FindAllString(s.Console(), -1)), len(programs))
}

// RunBlame runs cases that are not part of the suite, since Linux itself fails them: it blames no
// process for memory that none has mapped, and lets a tmpfs be larger than the memory.
func RunBlame(t *testing.T, open func() engine.Engine) {
	t.Run("memory that is not mapped is its holder's", func(t *testing.T) {
		s := New(t, open)
		s.killsAlone(map[string]string{
			"full pipes":       "import fcntl\nfor _ in range(500): w = os.pipe()[1]; fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(w, b'x' * (1 << 20))",
			"an unmapped file": "fd = os.memfd_create(''); os.ftruncate(fd, size)\nfor i in range(0, size, 1 << 20): os.pwrite(fd, b'x' * (1 << 20), i)",
		})
		testkit.Contains(s, s.Console(), fmt.Sprint(memoryMiB, " MiB"))
	})
	t.Run("a tmpfs of any size runs out of space first", func(t *testing.T) {
		s := New(t, open)
		intact := s.bootWithBystander()
		s.Sh("mount -t tmpfs -o size=2G none /mnt")
		for _, filler := range []string{"head -c 1G /dev/zero > /dev/shm/f", "head -c 1G /dev/zero > /mnt/f", "fallocate -l 1G /mnt/g", "head -c 150M /dev/zero > /f; cp /f /mnt/f"} {
			testkit.Contains(s, s.Sh(fmt.Sprintf("(%s) 2>&1 || true", filler)), "No space left")
		}
		s.Sh("dd if=/dev/urandom of=/dev/shm/f bs=1M count=4 conv=notrunc; rm /dev/shm/f /mnt/f; head -c 100M /dev/zero > /mnt/f")
		intact()
	})
}

var memoryCases = map[string]func(*Sandbox){
	"a program that overruns the memory is killed alone": func(s *Sandbox) {
		s.killsAlone(hogs)
	},
	"several overruns at once": func(s *Sandbox) {
		intact := s.bootWithBystander()
		var all []*command
		for range 4 {
			all = append(all, s.hog("one memset"))
		}
		for _, c := range all {
			c.killed("one of several")
		}
		intact()
	},
	"an overrun just after a wake": func(s *Sandbox) {
		intact := s.bootWithBystander()
		large := s.python("data = os.urandom(110 << 20)")
		s.Hibernate()
		if boot, wake := s.Engine.MemoryToLaunch(s.Spec.ID, false)>>20, s.Engine.MemoryToLaunch(s.Spec.ID, true)>>20; boot < 1 || wake < 134 || wake > boot+memoryMiB {
			s.Fatalf("a boot is said to take %d MiB, and a wake %d", boot, wake)
		}
		s.Wake()
		// The newcomer crosses the limit while it is the smaller of the two.
		s.start("python3", "-c", greed+"fill(private(80 << 20))").wait()
		large.killed("the larger")
		s.hog("pages mapped").killed("a hog")
		intact()
	},
	"a save at any moment of an overrun": func(s *Sandbox) {
		intact := s.bootWithBystander()
		loop := s.start("bash", "-c", `while [ ! -e /done ]; do echo; dd if=/dev/zero of=/dev/null bs=1G count=1; done 2>/dev/null`)
		for range 3 {
			loop.receive()
			s.Hibernate()
			s.Wake()
		}
		s.Sh("touch /done")
		intact()
	},
	"oom_score_adj and pid namespaces": func(s *Sandbox) {
		intact := s.bootWithBystander()
		volunteer := s.python("print(1000, file=open('/proc/self/oom_score_adj', 'w'), flush=True)")
		s.Sh(`fails unshare --pid --fork dd if=/dev/zero of=/dev/null bs=1G count=1`)
		volunteer.killed("the volunteer")
		intact()
	},
	"file cache and memory that is given back kill nothing": func(s *Sandbox) {
		s.Spec.Workspace = s.TempDir()
		intact := s.bootWithBystander()
		for _, path := range []string{"/large", "/workspace/large"} {
			s.start("python3", "-c", greed+fmt.Sprintf(`
import zlib
block, f = os.urandom(100 << 20), open(%q, 'wb+', buffering=0)
assert [f.write(block), os.writev(f.fileno(), [b'', block]), os.pwrite(f.fileno(), block, 200 << 20)] == [len(block)] * 3
sum = zlib.crc32(block); del block
f.seek(0); m = mmap.mmap(f.fileno(), 0)
for i in range(0, 300 << 20, 100 << 20): assert zlib.crc32(memoryview(m)[i:][:100 << 20]) == sum == zlib.crc32(f.read(100 << 20))
f.seek(-5, 2); assert len(os.read(f.fileno(), size)) == 5
os.remove(f.name)`, path)).wait()
		}
		s.start("python3", "-c", greed+"for _ in range(8): fill(private(130 << 20))").wait()
		intact()
		testkit.Equal(s, strings.Contains(s.Console(), "out of memory"), false)
	},
	"files in memory run out of space first": func(s *Sandbox) {
		intact := s.bootWithBystander()
		testkit.Contains(s, s.Sh("head -c 1G /dev/zero 2>&1 > /dev/shm/f || true"), "No space left")
		s.Sh("rm /dev/shm/f; head -c 90M /dev/zero > /dev/shm/f")
		intact()
	},
	"memory that outlives its program can be removed": func(s *Sandbox) {
		intact := s.bootWithBystander()
		s.start("python3", "-c", greed+"libc.shmat.restype = ctypes.c_void_p\nctypes.memset(libc.shmat(libc.shmget(1, size, 0o1600), None, 0), 1, size)").killed("the filler")
		s.Hibernate()
		s.Wake()
		s.Sh("ipcrm -M 1")
		s.start("python3", "-c", greed+"fill(private(100 << 20))").wait()
		intact()
	},
}
