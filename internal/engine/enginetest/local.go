package enginetest

import "lull/internal/testkit"

// localChanges is what the host does, in turn, at and above the local folders.
var localChanges = []string{
	"mkdir -p deps app/web/deps; echo host | tee deps/theirs app/web/deps/theirs app/web/seen",
	"rm -r deps; mv app old; mkdir -p deps app/web; echo again > app/web/seen",
	"rm -r deps app; echo file > deps; ln -s old app",
	"rm deps app; ln -s /etc deps; mkdir app; echo file > app/web",
	"rm -r deps app old",
}

var localCases = map[string]func(*Sandbox){
	"local folders stay its own whatever the host does": func(s *Sandbox) {
		s.share()
		s.Spec.Local = []string{"app/web/deps", "deps"}
		s.Boot()
		s.Sh("echo mine | tee deps/own > app/web/deps/own")
		p := s.python("os.chdir('app/web/deps')", "above = os.open('..', os.O_RDONLY)")
		testkit.Equal(s, s.onHost("ls -A"), "")
		for _, whileSaved := range []bool{false, true} {
			for _, change := range localChanges {
				if whileSaved {
					s.Hibernate()
				}
				s.onHost(change)
				before := s.onHost(fingerprint)
				if whileSaved {
					s.Wake()
				}
				testkit.Equal(s, s.Sh("cat deps/* app/web/deps/*; ls . app/web | grep -cx deps"), "mine\nmine\n2")
				testkit.Equal(s, s.Sh("cat app/web/seen 2>/dev/null || true"), s.onHost("test -L app || cat app/web/seen 2>/dev/null || true"))
				p.expect("os.getcwd(), os.listdir(), os.listdir(above) == os.listdir('/workspace/app/web')", "('/workspace/app/web/deps', ['own'], True)")
				testkit.Equal(s, s.onHost(fingerprint), before)
			}
		}
	},
	"the folders above a local one are made when it writes there": func(s *Sandbox) {
		s.share()
		s.Spec.Local = []string{"app/web/deps"}
		s.Boot()
		s.Sh("echo one > app/web/file; echo two > top; mv top app; touch app/web/deps/own; fails mv app other; fails rmdir app/web/deps")
		testkit.Equal(s, s.onHost("find . -mindepth 1 | sort | xargs"), "./app ./app/top ./app/web ./app/web/file")
		s.onHost("mkdir app/web/deps; touch app/web/deps/theirs")
		s.Sh(`umount app/web/deps; test -z "$(ls -A app/web/deps)"; fails touch app/web/deps/new; fails rm -rf app`)
		testkit.Equal(s, s.onHost("find . -type f"), "./app/web/deps/theirs")
	},
	"a wake keeps the local folders that it was saved with": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir a b; touch a/theirs b/theirs")
		s.Spec.Local = []string{"a"}
		s.Boot()
		s.Sh("touch a/own")
		s.Hibernate()
		s.Spec.Local = []string{"b"}
		s.Wake()
		testkit.Equal(s, s.Sh("echo */*"), "a/own b/theirs")
	},
}
