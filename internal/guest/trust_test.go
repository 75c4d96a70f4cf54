package guest

import (
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func bundleOf(names string) (bundle []byte) {
	for name := range strings.FieldsSeq(names) {
		bundle = append(bundle, "-----BEGIN CERTIFICATE-----\n"+name+"\n-----END CERTIFICATE-----\n"...)
	}
	return bundle
}

func TestTheBundleFollowsTheHostAndKeepsItsOwn(t *testing.T) {
	bundle, added := mergeTrust(append([]byte("# mine\n"), bundleOf("image shared")...), nil, bundleOf("shared old kept"))
	Equal(t, string(added), string(bundleOf("old kept")))
	bundle, added = mergeTrust(append(bundle, bundleOf("user")...), added, bundleOf("kept new"))
	Equal(t, string(bundle), "# mine\n"+string(bundleOf("image shared user kept new")))
	Equal(t, string(added), string(bundleOf("kept new")))
}

func FuzzMergedTrustHasAllOfTheHosts(f *testing.F) {
	f.Add(bundleOf("a b"), bundleOf("b"))
	f.Add([]byte("-----BEGIN CERTIFICATE-----\ncut"), []byte("-----END CERTIFICATE-----"))
	f.Add([]byte(strings.ReplaceAll(string(bundleOf("a x")), "\n", "\r\n")), []byte(nil))
	f.Fuzz(func(t *testing.T, old, addedBefore []byte) {
		bundle, _ := mergeTrust(old, addedBefore, bundleOf("x y"))
		has := map[string]bool{}
		for _, certificate := range certificates(bundle) {
			has[identity(certificate)] = true
		}
		Equal(t, has[identity(bundleOf("x"))] && has[identity(bundleOf("y"))], true)
	})
}
