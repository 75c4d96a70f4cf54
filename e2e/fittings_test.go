package e2e

import (
	"encoding/pem"
	"fmt"
	"os"
	"testing"

	. "lull/internal/testkit"
)

func TestEachStartAndWakeBringsTheHostsSettings(t *testing.T) {
	_, err := os.Stat("/usr/share/zoneinfo/Asia/Tokyo")
	Need(t, err == nil, "tzdata")
	company := t.TempDir() + "/company.pem"
	trust := func(name string) {
		OK(t, os.WriteFile(company, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(name)}), 0o600))
	}
	trust("the first")
	w := newWorld(t, "TZ=Asia/Tokyo", "SSL_CERT_FILE="+company)
	w.lull("create", "a")
	const look = `date +%z; readlink /etc/localtime; grep -o 'dGhl.*' "$NODE_EXTRA_CA_CERTS" | grep -x -e dGhlIGZpcnN0 -e dGhlIHNlY29uZA==; apt-config dump APT::Get::Assume-Yes
		su me -c 'sudo -n id -u' 2>/dev/null || echo refused`
	w.sh("a", "visudo -cq; useradd -m me; useradd other; ! su other -c 'sudo -n true'")
	Equal(t, w.sh("a", look), "+0900\n/usr/share/zoneinfo/Asia/Tokyo\ndGhlIGZpcnN0\nAPT::Get::Assume-Yes \"true\";\n0")

	w.sh("a", "rm -r /usr/share/zoneinfo /etc/apt/apt.conf.d/90lull")
	w.lull("hibernate", "a")
	trust("the second")
	w.lull("config", "set", "sandbox.timezone", "asia/kolkata")
	w.lull("config", "set", "sandbox.sudo", "off")
	w.refused(2, words("config set sandbox.timezone Mars/Olympus"), "no time zone")
	Equal(t, w.sh("a", look), "+0530\n/usr/share/zoneinfo/Asia/Kolkata\ndGhlIHNlY29uZA==\nAPT::Get::Assume-Yes \"true\";\nrefused")

	// Nothing that a program puts in their place can stop a boot.
	w.sh("a", "cd /etc; for f in localtime timezone ssl/lull-host.stamp ssl/certs/ca-certificates.crt; do rm $f; mkdir $f; done; rm -r sudoers.d; touch sudoers.d")
	w.lull("restart", "a")
}

func TestRandomnessIsFreshAtEachWake(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	w.lull("host", "stop")
	w.onHost(fmt.Sprintf("mkdir saved; cd %s; cp -a %s ../../../../saved", inStore("disks/*"), subject.moment))
	seen := map[string]bool{}
	for range 3 {
		seen[w.sh("a", "od -An -N16 -tx1 /dev/urandom")] = true
		w.lull("host", "stop")
		w.onHost(fmt.Sprintf("cd %s; rm -r %s; cp -a ../../../../saved/* .", inStore("disks/*"), subject.moment))
	}
	Equal(t, len(seen), 3)
}
