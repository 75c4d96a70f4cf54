package guest

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"lull/internal/link"
	. "lull/internal/testkit"
)

func bundleOf(names string) (bundle string) {
	for name := range strings.FieldsSeq(names) {
		bundle += "-----BEGIN CERTIFICATE-----\n" + name + "\n-----END CERTIFICATE-----\n"
	}
	return bundle
}

func trustIn(t *testing.T, bundle string) trustFiles {
	dir := t.TempDir()
	OK(t, os.WriteFile(dir+"/bundle", []byte(bundle), 0o644))
	return trustFiles{dir + "/bundle", dir + "/new/added", dir + "/stamp"}
}

func TestTheBundleFollowsTheHostAndKeepsItsOwn(t *testing.T) {
	own := "# mine\r\n" + strings.TrimSpace(strings.ReplaceAll(bundleOf("image shared"), "\n", "\r\n"))
	files := trustIn(t, own)
	for _, host := range []string{"shared old kept", "kept new", "shared"} {
		Equal(t, files.wanted(&link.Fittings{TrustSum: host}), true)
		OK(t, files.follow(host, strings.NewReader(bundleOf(host))))
		Equal(t, string(Must(os.ReadFile(files.bundle))), own+"\n"+bundleOf(strings.TrimPrefix(host, "shared")))
		Equal(t, files.wanted(&link.Fittings{TrustSum: host}), false)
	}
	OK(t, os.Remove(files.bundle))
	Equal(t, files.wanted(&link.Fittings{TrustSum: "shared"}), true)
	OK(t, files.follow("shared", strings.NewReader(bundleOf("shared"))))
	Equal(t, string(Must(os.ReadFile(files.bundle))), bundleOf("shared"))
}

func FuzzAnyBundleGetsTheHostsCertificates(f *testing.F) {
	f.Add(bundleOf("a x"))
	f.Add("-----BEGIN CERTIFICATE-----\ncut")
	f.Add("-----END CERTIFICATE-----")
	f.Fuzz(func(t *testing.T, old string) {
		files := trustIn(t, old)
		OK(t, files.follow("sum", strings.NewReader(bundleOf("x y"))))
		bundle, has := Must(os.ReadFile(files.bundle)), map[uint64]bool{}
		Equal(t, bytes.HasPrefix(bundle, []byte(old)), true)
		OK(t, eachCertificate(bytes.NewReader(bundle), func(id uint64, _ []byte) { has[id] = true }))
		OK(t, eachCertificate(strings.NewReader(bundleOf("x y")), func(id uint64, _ []byte) { Equal(t, has[id], true) }))
	})
}
