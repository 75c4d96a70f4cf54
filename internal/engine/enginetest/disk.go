package enginetest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"testing/iotest"

	"lull/internal/testkit"
)

var diskCases = map[string]func(*Sandbox){
	"files outlive a kill, and a boot discards saved memory": func(s *Sandbox) {
		s.Boot()
		s.Sh(`echo root > /file; echo tmp > /tmp/file; echo work > /workspace/file; rm /etc/debian_version; sync`)
		s.Kill()
		s.Boot()
		s.Hibernate()
		s.Boot()
		s.facts(true, false)
		testkit.Equal(s, s.Sh(`cat /file /tmp/file /workspace/file; test ! -e /etc/debian_version`), "root\ntmp\nwork")
	},
	"files never depend on saved memory": func(s *Sandbox) {
		s.Boot()
		s.python("f = open('/mapped', 'w+b'); f.truncate(4); m = mmap.mmap(f.fileno(), 4); m[:] = b'text'", "_ = open('/written', 'w').write(' more')")
		s.Hibernate()
		s.Boot()
		testkit.Equal(s, s.Sh("cat /mapped /written"), "text more")
	},
	"owners, modes and setuid are kept": func(s *Sandbox) {
		s.Boot()
		s.Sh(`mkdir /d; chown _apt:nogroup /d; chmod 700 /d; useradd -u 1000 me; echo 'me ALL=NOPASSWD: ALL' > /etc/sudoers.d/me; sync`)
		s.Kill()
		s.Boot()
		testkit.Equal(s, s.Sh(`stat -c '%U:%G %a' /d /etc/shadow /; setpriv --reuid 1000 --regid 1000 --clear-groups sudo id -u`), "_apt:nogroup 700\nroot:shadow 640\nroot:root 755\n0")
	},
	"sandboxes do not see each other's changes": func(s *Sandbox) {
		s.Boot()
		s.Sh("echo changed > /etc/issue")
		other := New(s.T, s.open)
		other.Boot()
		testkit.Contains(s, other.Sh("cat /etc/issue"), "Debian")
	},
	"a new disk is the image again, with no saved memory": func(s *Sandbox) {
		s.Boot()
		s.Sh("head -c 8M /dev/urandom > /big; chown 1000 /big; mkdir -m 0 /closed; chown 1000 /closed; touch /closed/x")
		s.Hibernate()
		size := func() int64 { return testkit.Must(s.Engine.DiskUsage(s.ctx, []string{s.Spec.ID}))[s.Spec.ID] }
		used := size()
		s.ok(s.Engine.NewDisk(s.ctx, s.Spec.ID, []string{Layer}))
		s.facts(false, false)
		if used < 8<<20 || size() > 1<<20 {
			s.Fatalf("it used %d bytes, and %d after", used, size())
		}
		s.Boot()
		s.Sh("test ! -e /big")
	},
	"it boots whatever the guest did to its disk": func(s *Sandbox) {
		s.Boot()
		s.Sh(`rm -r /workspace; echo mine > /workspace; rm /etc/hosts; mkdir /etc/hosts; fails rm /dev/lull-guest; sync`)
		s.Kill()
		s.Boot()
		testkit.Equal(s, s.Sh("pwd; cat /workspace.*"), "/workspace\nmine")
	},
	"higher layers cover lower ones": func(s *Sandbox) {
		s.ok(s.Engine.AddLayer(s.ctx, "top-"+s.Spec.ID, bytes.NewReader(tarOf("etc/issue", "covered"))))
		s.ok(s.Engine.NewDisk(s.ctx, s.Spec.ID, []string{Layer, "top-" + s.Spec.ID}))
		s.Boot()
		testkit.Equal(s, s.Sh("cat /etc/issue"), "covered")
	},
	"a layer whose source fails is not kept": func(s *Sandbox) {
		broken := errors.New("the source broke")
		// The cut falls between two entries, where a tar may also end.
		source := io.MultiReader(bytes.NewReader(tarOf("a", "text")[:1024]), iotest.ErrReader(broken))
		if err := s.Engine.AddLayer(s.ctx, "broken", source); !errors.Is(err, broken) {
			s.Fatalf("got %v", err)
		}
		s.ok(s.Engine.NewDisk(s.ctx, s.Spec.ID, []string{Layer, "broken"}))
		if s.Launch(s.Engine.Boot) == nil {
			s.Fatal("it booted on the broken layer")
		}
		s.facts(false, false)
	},
}

func tarOf(name, text string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))})
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.Bytes()
}
