package guest

import (
	"fmt"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

const (
	passwd = "root:x:0:0::/root:/bin/bash\n# note\nbroken:x:many:1::/:\r\ndev:x:1000:100::/home/dev:/bin/sh\r\n"
	groups = "users:x:100:\nsudo:x:27:other,dev\r\ndevs:x:50:developer"
)

func TestResolveAccount(t *testing.T) {
	for spec, want := range map[string]string{
		"dev": "dev /home/dev 1000 100 [27]", "1000": "dev /home/dev 1000 100 [27]", "dev:sudo": "dev /home/dev 1000 27 []", "7:8": " / 7 8 []",
		"broken": `no user "broken"`, "-1": `no user "-1"`, "4294967295": "no user", "dev:": `no group ""`,
	} {
		a, err := resolveAccount(spec, passwd, groups)
		Contains(t, fmt.Sprintln(a.name, a.home, a.credential.Uid, a.credential.Gid, a.credential.Groups, err), want)
	}
}

func FuzzResolveAccount(f *testing.F) {
	f.Add("dev:sudo", passwd, groups)
	f.Fuzz(func(t *testing.T, spec, passwd, groups string) {
		// Nobody becomes root by a mistake.
		if a, err := resolveAccount(spec, passwd, groups); err == nil && a.credential.Uid == 0 {
			Contains(t, spec+passwd, "0")
		}
	})
}

func FuzzHostsWith(f *testing.F) {
	f.Add("10.0.0.1 database\r\n# no newline")
	f.Add(hostsWith("", "old") + "10.0.0.2 cache\n")
	f.Fuzz(func(t *testing.T, hosts string) {
		named := hostsWith(hosts, "box")
		Equal(t, hostsWith(hostsWith(named, "other"), "box"), named)
		Contains(t, named, "127.0.1.1\tbox ")
		for line := range strings.Lines(hosts) {
			if !strings.Contains(line, "set by Lull") {
				Contains(t, named, line)
			}
		}
	})
}
