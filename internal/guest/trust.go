package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

const (
	// addedTrust holds the certificates that Lull put in the bundle, where
	// update-ca-certificates finds them, and so that they can be taken out again.
	addedTrust = "/usr/local/share/ca-certificates/lull-host.crt"
	// trustStamp says which of the host's certificates the bundle had, and which bundle.
	trustStamp = "/etc/ssl/lull-host.stamp"
)

func stampFor(f *link.Fittings) string {
	var st unix.Stat_t
	_ = unix.Stat(link.TrustBundle, &st)
	return fmt.Sprintln(f.TrustSum, st.Size, st.Mtim.Nano())
}

func wantsTrust(f *link.Fittings) bool {
	if f == nil || f.TrustSum == "" || f.Trust != nil {
		return false
	}
	stamp, _ := readSmallFile(trustStamp)
	return string(stamp) != stampFor(f)
}

func setTrust(f *link.Fittings) error {
	if f.Trust == nil {
		return nil
	}
	old, err := readSmallFile(link.TrustBundle)
	if err != nil {
		return err
	}
	addedBefore, _ := readSmallFile(addedTrust)
	bundle, added := mergeTrust(old, addedBefore, f.Trust)
	if len(added) > 0 {
		err = putFile(addedTrust, added)
	}
	if err == nil && !bytes.Equal(bundle, old) {
		err = putFile(link.TrustBundle, bundle)
	}
	if err == nil && len(added) == 0 && len(addedBefore) > 0 {
		err = os.Remove(addedTrust)
	}
	if err != nil {
		return errors.Join(errors.New("add the host's CA certificates"), err)
	}
	return putFile(trustStamp, []byte(stampFor(f)))
}

// mergeTrust returns the bundle without what was added before and with all that the
// host trusts, and what that adds.
func mergeTrust(old, addedBefore, host []byte) (bundle, added []byte) {
	stale, present := map[string]bool{}, map[string]bool{}
	for _, certificate := range certificates(addedBefore) {
		stale[identity(certificate)] = true
	}
	bundle = old
	for _, certificate := range certificates(old) {
		if id := identity(certificate); stale[id] {
			before, after, _ := bytes.Cut(bundle, certificate)
			bundle = append(before[:len(before):len(before)], bytes.TrimLeft(after, "\r\n")...)
		} else {
			present[id] = true
		}
	}
	for _, certificate := range certificates(host) {
		if id := identity(certificate); !present[id] {
			present[id], added = true, append(append(added, bytes.ReplaceAll(certificate, []byte("\r"), nil)...), '\n')
		}
	}
	if len(added) > 0 && len(bundle) > 0 && !bytes.HasSuffix(bundle, []byte("\n")) {
		bundle = append(bundle[:len(bundle):len(bundle)], '\n')
	}
	return append(bundle[:len(bundle):len(bundle)], added...), added
}

// certificates returns the PEM blocks in text that are certificates.
func certificates(text []byte) (all [][]byte) {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	for {
		stop := bytes.Index(text, []byte(end))
		if stop < 0 {
			return all
		}
		if start := bytes.LastIndex(text[:stop], []byte(begin)); start >= 0 {
			all = append(all, text[start:stop+len(end)])
		}
		text = text[stop+len(end):]
	}
}

// identity is the same for a certificate however its lines are broken.
func identity(certificate []byte) string {
	return string(bytes.ReplaceAll(bytes.ReplaceAll(certificate, []byte("\n"), nil), []byte("\r"), nil))
}
