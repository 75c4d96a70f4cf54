package enginetest

import (
	"fmt"

	"lull/internal/engine"
	"lull/internal/link"
	"lull/internal/testkit"
)

// Copy returns another sandbox, with no machine, whose disk is made by spec. meanwhile runs
// between the two parts of the copy.
func (s *Sandbox) Copy(spec engine.CopySpec, meanwhile func()) *Sandbox {
	s.Helper()
	c, err := s.Engine.BeginCopy(s.ctx, spec)
	s.ok(err)
	defer c.Discard()
	if meanwhile(); s.Machine != nil {
		s.ok(s.Machine.Freeze(s.ctx))
	}
	if s.ok(c.Catch(s.ctx)); s.Machine != nil {
		s.ok(s.Machine.Thaw(s.ctx))
	}
	other := New(s.T, s.open)
	other.session = link.New()
	s.ok(c.Keep(s.ctx, other.Spec.ID))
	return other
}

func (s *Sandbox) whole(memory bool) engine.CopySpec {
	return engine.CopySpec{Root: s.Spec.ID, State: s.Spec.ID, Memory: memory}
}

const describeTree = `cd /t; find . -printf '%p %y %m %U %n %l\n' | sort; find . -type f -size -20M | sort | xargs cat | md5sum; ls /etc/debian_version /usr/share/doc 2>&1 || true`

var copyCases = map[string]func(*Sandbox){
	"a copy is of its last moment, and then goes its own way": func(s *Sandbox) {
		s.Boot()
		s.Sh(`mkdir /t; cd /t; head -c 8M /dev/urandom > big; ln big twin; ln -s big link; truncate -s 100G sparse; mkdir -m 0 closed; touch closed/x gone
			cp /bin/true suid; chown 1000 suid; chmod 4755 suid; rm /etc/debian_version; rm -r /usr/share/doc; mkdir /usr/share/doc; sleep 0.02`)
		mapper := s.python(`f = open("/t/big", "r+b")`, `m = mmap.mmap(f.fileno(), 0)`, `m[0] = 1`)
		other := s.Copy(s.whole(false), func() {
			mapper.expect(`m[0] = 2`, "None")
			s.Sh("cd /t; rm gone; mv closed moved; echo late > late")
		})
		other.facts(false, false)
		other.Boot()
		testkit.Equal(s, other.Sh(describeTree), s.Sh(describeTree))
		other.Sh("echo other > /t/late; mv /t /renamed")
		testkit.Equal(s, s.Sh("cat /t/late"), "late")
	},
	"a copy with memory has the programs and their open files": func(s *Sandbox) {
		s.Boot()
		pid := s.Sh(`mkfifo /pipe; (exec 3>/log 4>/unnamed 5<>/pipe; rm /unnamed; while read -r line <&5; do echo "$line" >&3; done) >/dev/null 2>&1 & echo $!`)
		say := func(to *Sandbox, line string) string {
			return to.Sh(fmt.Sprintf("kill -0 %s; echo %s > /pipe; until grep -q %[2]s /log; do sleep 0.01; done; cat /log", pid, line))
		}
		say(s, "before")
		live := s.Copy(s.whole(true), func() {})
		s.facts(true, false)
		s.Hibernate()
		saved := s.Copy(s.whole(true), func() {})
		for line, each := range map[string]*Sandbox{"source": s, "live": live, "saved": saved} {
			each.Wake()
			testkit.Equal(s, say(each, line), "before\n"+line)
		}
	},
	"the root disk and the state disk are copied apart": func(s *Sandbox) {
		const show = "cat /root-file " + link.StateDisk + "/file 2>/dev/null || true"
		s.Boot()
		s.Sh("echo root > /root-file; mkdir -p " + link.StateDisk + "; echo state > " + link.StateDisk + "/file")
		for want, spec := range map[string]engine.CopySpec{"root": {Root: s.Spec.ID}, "state": {Layers: []string{Layer}, State: s.Spec.ID}} {
			other := s.Copy(spec, func() {})
			other.Boot()
			testkit.Equal(s, other.Sh(show), want)
		}
		s.Kill()
		layer := "sealed-" + s.Spec.ID
		_, err := s.Engine.SealDisk(s.ctx, s.Spec.ID, layer)
		s.ok(err)
		s.ok(s.Engine.NewDisk(s.ctx, s.Spec.ID, []string{Layer, layer}))
		s.Boot()
		testkit.Equal(s, s.Sh(show), "root")
	},
	"an exchange takes the saved memory along": func(s *Sandbox) {
		s.Boot()
		pid := s.Sh("sleep 600 >/dev/null 2>&1 & echo $!")
		point := s.Copy(s.whole(true), func() {})
		s.Sh("touch /later; kill " + pid)
		s.Kill()
		before := testkit.Must(s.Engine.Disk(s.Spec.ID))
		s.ok(s.Engine.Exchange(s.Spec.ID, point.Spec.ID))
		testkit.Equal(s, testkit.Must(s.Engine.Disk(point.Spec.ID)), before)
		point.facts(false, false)
		s.session = link.New()
		s.Wake()
		s.Sh("test ! -e /later; kill -0 " + pid)
	},
	"a disk with a limit holds no more, and is copied like any other": func(s *Sandbox) {
		testkit.Need(s, s.Engine.Limits().Disk, "a host that can limit disks")
		s.Boot()
		pid := s.Sh("echo kept > /file; sleep 600 >/dev/null 2>&1 & echo $!")
		spec := s.whole(true)
		spec.LimitMiB = 32
		small := s.Copy(spec, func() {})
		small.Wake()
		small.Sh(`head -c 16M /dev/zero > /fits; fails sh -c 'head -c 32M /dev/zero > /over'; rm /over`)
		small.Hibernate()
		small.Wake()
		free := small.Copy(small.whole(true), func() {})
		free.Wake()
		testkit.Equal(s, free.Sh("kill -0 "+pid+"; head -c 40M /dev/zero >> /fits; cat /file; stat -c %s /fits"), fmt.Sprint("kept\n", 56<<20))
		small.Kill()
		small.Boot()
		testkit.Equal(s, small.Sh("cat /file"), "kept")
	},
}
