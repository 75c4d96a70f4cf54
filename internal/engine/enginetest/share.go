package enginetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lull/internal/testkit"
)

// share gives the sandbox a fresh host folder.
func (s *Sandbox) share() {
	s.Spec.Workspace = filepath.Join(testkit.Must(filepath.EvalSymlinks(s.TempDir())), "shared")
	s.ok(os.Mkdir(s.Spec.Workspace, 0o755))
}

func (s *Sandbox) hostCommand(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = s.Spec.Workspace, append(os.Environ(), "LC_ALL=C")
	return cmd
}

// onHost runs a script in the shared folder, and returns its output, trimmed.
func (s *Sandbox) onHost(script string) string {
	s.Helper()
	output, err := s.hostCommand(script).CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// fingerprint changes if anything in the folder does, even for a moment.
const fingerprint = `find . -printf '%p %y %m %s %i %T@ %C@\n' | sort; find . -type f | sort | xargs -r sha256sum`

// hostChanges is what the host does to all that the guest holds, and what the
// guest then reads from its file and its mapping.
var hostChanges = map[string]struct{ script, reads string }{
	"edit":           {`for f in file mapped watched; do printf EDIT | dd of=$f conv=notrunc status=none; done; touch dir/sub/new`, "EDIT"},
	"replace":        {`for f in file mapped watched; do printf other > new; mv new $f; done; rm -r dir; mkdir -p dir/sub`, "text"},
	"delete":         {`rm -r file mapped watched dir`, "text"},
	"change of type": {`rm -r file mapped watched dir; mkdir file; ln -s /etc/passwd mapped; mkfifo watched; echo > dir`, "text"},
	"rename":         {`for f in file mapped watched dir; do mv $f $f.old; done`, "text"},
}

func holdAndChange(s *Sandbox, script, reads string, whileSaved bool) {
	s.share()
	s.onHost(`mkdir -p dir/sub; for f in file mapped watched; do printf text > $f; done`)
	s.Boot()
	p := s.python(
		"f = os.open('/workspace/file', os.O_RDWR)",
		"g = open('/workspace/mapped', 'r+b'); m = mmap.mmap(g.fileno(), 4); g.close(); m[0]",
		"import ctypes; c = ctypes.CDLL(None); w = c.inotify_init(); assert min(c.inotify_add_watch(w, p, 0xfff) for p in (b'/workspace/watched', b'/workspace/dir')) > 0",
		"os.chdir('/workspace/dir/sub')",
	)
	if whileSaved {
		s.Hibernate()
	}
	s.onHost(script)
	before := s.onHost(fingerprint)
	if whileSaved {
		s.Wake()
	}
	const listing = `ls -AFR; find . -type f | sort | xargs -r cat`
	for range 3 {
		p.expect("os.pread(f, 9, 0), m[:]", "(b'"+reads+"', b'"+reads+"')")
		// Looking the names up again is what shows the guest's kernel that they changed.
		testkit.Equal(s, s.Sh("stat file mapped watched dir/sub >/dev/null 2>&1 || true; "+listing), s.onHost(listing))
		s.Hibernate()
		s.Wake()
	}
	if reads == "text" {
		p.expect("os.pwrite(f, b'late', 0), m.write(b'late'), os.pread(f, 9, 0)", "(4, 4, b'late')")
	}
	testkit.Equal(s, s.onHost(fingerprint), before)
}

var shareCases = map[string]func(*Sandbox){
	"it wakes whatever the host did to what it holds": func(s *Sandbox) {
		for name, change := range hostChanges {
			for when, whileSaved := range map[string]bool{"while saved": true, "while running": false} {
				s.Run(name+" "+when, func(t *testing.T) { holdAndChange(New(t, s.open), change.script, change.reads, whileSaved) })
			}
		}
	},
	"a held file that is too large to keep goes stale": func(s *Sandbox) {
		s.share()
		s.onHost("truncate -s 200M large")
		s.Boot()
		p := s.python("f = os.open('large', os.O_RDONLY)")
		s.Hibernate()
		s.onHost("rm large")
		s.Wake()
		p.expect("os.read(f, 1)", "ESTALE")
		s.Sh("test ! -e large")
		s.Hibernate()
		s.Wake()
		p.expect("os.close(f)", "None")
	},
	"a held file still reaches the host after a wake": func(s *Sandbox) {
		s.share()
		s.Boot()
		p := s.python("os.mkdir('d'); f = open('d/first', 'w'); os.rename('d', 'e'); os.rename('e/first', 'e/log'); g = open('gone', 'w+'); os.unlink('gone')")
		for range 2 {
			s.Hibernate()
			s.onHost("touch e/log")
			s.Wake()
			p.expect("f.write('x'), f.flush(), g.write('y'), g.flush()", "(1, None, 1, None)")
		}
		testkit.Equal(s, s.onHost("cat e/log; echo; ls -A"), "xx\ne")
	},
	"it wakes into a folder that was made again": func(s *Sandbox) {
		s.share()
		s.Boot()
		p := s.python("f = open('file', 'w')")
		s.ok(os.RemoveAll(s.Spec.Workspace))
		s.Hibernate()
		s.ok(os.Mkdir(s.Spec.Workspace, 0o755))
		s.Wake()
		p.expect("open('new', 'w').close()", "None")
		testkit.Equal(s, s.onHost("ls -A"), "new")
	},
	"everyday work comes out the same on both sides": func(s *Sandbox) {
		s.share()
		s.Boot()
		s.Sh(`mkdir many; (cd many; seq 3000 | sed 's/$/-with-a-name-long-enough-to-fill-several-replies/' | xargs touch)
			echo one > a; ln a hard; ln -s a soft; echo two >> soft; truncate -s 6 hard; chmod 640 a; touch -d 2001-01-01 a; touch -h soft; cp -a a copy
			mkfifo pipe; echo through > pipe & test "$(cat pipe)" = through; chmod 600 pipe; test -p pipe; test "$(find . -type p)" = ./pipe
			git init -q; git add a soft; git -c user.name=a -c user.email=a@localhost commit -qm first; git gc -q; git fsck
			cp /bin/true program; ./program`)
		const look = `ls many | wc -l; stat -c '%n %a %h %s %Y' a copy; readlink soft; cat hard .git/HEAD`
		testkit.Equal(s, s.onHost(look), s.Sh(look))
		// A program on the host that opened a pipe would wait.
		testkit.Equal(s, s.onHost("find . -type p"), "")
		// The guest must have let go of the program, or the host could not run it.
		testkit.Contains(s, s.onHost(look+"; ./program"), "3000\na 640 2 6 9783", "one\ntwref: ")
	},
	"it sees each of the host's edits at once": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir d; echo 0 > d/f")
		s.Boot()
		p := s.python("held = os.open('d/f', os.O_RDONLY)")
		const look = "open('d/f').read(), os.pread(held, 9, 0), oct(os.stat('d/f').st_mode)[-3:], os.path.exists('d/new'), sorted(os.listdir('d'))"
		for range 5 {
			s.onHost("printf a > d/f; chmod 644 d/f; rm -f d/new")
			p.expect(look, "('a', b'a', '644', False, ['f'])")
			s.onHost("printf b > d/f; chmod 600 d/f; touch d/new")
			p.expect(look, "('b', b'b', '600', True, ['f', 'new'])")
		}
		p.expect("log = open('d/f', 'ab', 0); os.chdir('d')", "None")
		s.onHost("printf c >> d/f; mv d e; mkdir d")
		p.expect("log.write(b'd'), open('f').read(), os.listdir('../d')", "(1, 'bcd', [])")
		s.Hibernate()
		s.onHost("touch d/f")
		s.Wake()
		p.expect("os.listdir('../d'), os.path.exists('../d/f')", "(['f'], True)")
	},
	"sockets, locks and mappings work there, and outlast a save": func(s *Sandbox) {
		s.share()
		s.Boot()
		p := s.python(
			"server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()",
			"import fcntl; f = open('file', 'w+b'); f.truncate(8 << 20); fcntl.flock(f, fcntl.LOCK_EX); fcntl.lockf(f, fcntl.LOCK_EX)",
			"m = mmap.mmap(f.fileno(), 0)",
		)
		for _, letter := range []string{"a", "b"} {
			p.expect("m[:] = b'"+letter+"' * len(m)", "None")
			s.Hibernate()
			testkit.Equal(s, s.onHost("tr -d "+letter+" < file | wc -c"), "0")
			s.Wake()
			s.Sh(`fails flock -n file true; fails python3 -c "import fcntl; fcntl.lockf(open('file', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
				python3 -c "import socket; c = socket.socket(socket.AF_UNIX); c.connect('socket'); c.send(b'hello')"`)
			p.expect("server.accept()[0].recv(9)", "b'hello'")
		}
	},
	"work that races a save loses nothing": func(s *Sandbox) {
		s.share()
		s.onHost("echo 0 > latest")
		s.Boot()
		work := s.start("bash", "-ec", `(until test -e stop; do read -r _ < latest; done) & reader=$!
			for ((i = 1; ; i++)); do echo $i >> log; echo $i > next; mv next latest; test ! -e stop || break; done; wait $reader`)
		for range 4 {
			s.Sh(`was=$(cat latest); while test "$(cat latest)" = $was; do :; done`)
			s.Hibernate()
			s.Wake()
		}
		s.onHost("touch stop")
		work.wait()
		s.onHost("seq $(cat latest) | cmp - log")
	},
	"without its folder it wakes into one of its own": func(s *Sandbox) {
		s.share()
		s.onHost("printf text > file")
		s.Boot()
		p, shared := s.python("f = os.open('file', os.O_RDWR)"), s.Spec.Workspace
		s.Hibernate()
		s.Spec.Workspace = ""
		for _, name := range []string{"a", "b"} {
			s.Wake()
			p.expect("os.pwrite(f, b'n', 0), os.pread(f, 9, 0), open('"+name+"', 'w').write('own'), os.getcwd()", "(1, b'next', 3, '/workspace')")
			s.Sh("test ! -e file; test -s " + name)
			s.Hibernate()
		}
		s.Boot()
		testkit.Equal(s, s.Sh("stat -c %u . a; cat *"), "1000\n1000\nownown")
		s.Spec.Workspace = shared
		testkit.Equal(s, s.onHost("ls; cat file"), "file\ntext")
	},
	"nothing that the guest writes is privileged, and links lead nowhere on the host": func(s *Sandbox) {
		s.share()
		s.onHost(`echo secret > ../outside; ln -s ../outside up; ln -s "$PWD/../outside" absolute; cp /bin/true was; chmod 4755 was`)
		s.Boot()
		s.Sh(`cp /bin/true f; chmod 6755 f; chown 1000:1000 f; python3 -c "import os; os.open('made', os.O_CREAT, 0o6755); os.open('was', os.O_RDWR)"
			fails mknod device c 1 1; fails cat up; fails cat absolute; echo changed > up
			fails python3 -c "import os; os.setxattr('f', 'security.capability', bytes([1, 0, 0, 2] + [255] * 16))"`)
		testkit.Equal(s, s.onHost(`cat ../outside; find . -perm /6000 -o -type c -o ! -user $(id -u)`), "secret")
	},
}
