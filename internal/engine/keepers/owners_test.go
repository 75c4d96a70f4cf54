package keepers

import (
	"testing"
	"testing/fstest"

	"lull/internal/testkit"
)

func TestFindRestriction(t *testing.T) {
	ubuntu := fstest.MapFS{
		"kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1\n")},
		"user/max_user_namespaces":                     {Data: []byte("9000\n")},
	}
	testkit.Contains(t, findRestriction(ubuntu, 1000).Hint, "kernel.apparmor_restrict_unprivileged_userns=0", "sysctl")
	testkit.Equal(t, findRestriction(ubuntu, 0), nil)
	none := fstest.MapFS{"user/max_user_namespaces": {Data: []byte("0\n")}}
	testkit.Contains(t, findRestriction(none, 0).Hint, "user.max_user_namespaces=")
}

func FuzzSubordinateRange(f *testing.F) {
	f.Add("# comment\r\nother:100000:65536\r\nme:1:10\r\n1000:200000:65536\r\n")
	f.Add("me:-1:70000\nme:5:99999999999")
	first, size, _ := subordinateRange("other:100000:65536\r\nme:1:10\r\n1000:200000:65536\r\n", "me", "1000")
	testkit.Equal(f, [2]int{first, size}, [2]int{200000, 65536})
	f.Fuzz(func(t *testing.T, file string) {
		if first, size, ok := subordinateRange(file, "me", "1000"); ok && (first < 0 || size < neededIDs) {
			t.Fatalf("accepted %d ids from %d", size, first)
		}
	})
}
