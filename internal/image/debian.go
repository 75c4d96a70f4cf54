package image

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/registries"
)

const (
	bootstrapper = "mmdebstrap"
	installHint  = "sudo apt-get install mmdebstrap debian-archive-keyring"
	labPackages  = "bash,python3,git,curl,procps,sudo,ca-certificates"
)

func canBootstrap() bool {
	_, err := exec.LookPath(bootstrapper)
	return err == nil
}

// Check says how the lab image would be baked here.
func Check() api.Check {
	how := "mmdebstrap can make the lab image"
	if !canBootstrap() {
		how = "with no mmdebstrap, the lab image is made from Docker Hub's " + debianImage
	}
	return api.Check{Name: "image", Status: api.CheckOK, Detail: how + "; the first start does that, or `lull image bake lab`"}
}

// Debian is the Source of the lab image. It installs from Debian's packages.
func Debian(ctx context.Context, tar io.Writer, progress func(string)) error {
	if !canBootstrap() {
		return api.Errorf(api.CodeUnsupported, "%s is not installed", bootstrapper).WithHint(installHint)
	}
	// If apt is missing or says nothing, mmdebstrap's own defaults apply.
	release, _ := os.ReadFile("/etc/os-release")
	targets, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages").Output()
	config, _ := exec.CommandContext(ctx, "apt-config", "dump", "--no-empty", "Acquire").Output()
	suite, sources := debianSources(string(release), string(targets))

	// The options go in a file, since a proxy's may hold a password.
	options, err := os.CreateTemp("", "lull-apt-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(options.Name()) }()
	if _, err := options.WriteString(networkOptions(string(config))); err != nil {
		return err
	}
	if err := options.Close(); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, bootstrapper, slices.Concat([]string{
		"--variant=minbase", "--format=tar", "--include=" + labPackages,
		`--setup-hook=upload "` + options.Name() + `" /etc/apt/apt.conf.d/99host`,
		"--customize-hook=" + registries.DefaultsHook,
		`--customize-hook=rm -f "$1/etc/apt/apt.conf.d/99host" "$1/etc/resolv.conf" "$1/etc/hostname"`,
		suite, "-",
	}, sources)...)
	// On SIGTERM it removes its temporary folder, once its children have gone too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay, cmd.Dir, cmd.Stdout = 30*time.Second, "/", tar
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	complaints := relay(log, progress)
	if err := cmd.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return api.Errorf(api.CodeInternal, "mmdebstrap failed (%v): %s", err, strings.Join(complaints, "; ")).
			WithHint("check that `apt-get update` works and that %s has 1 GiB free, then: lull image bake %s", os.TempDir(), Lab)
	}
	return nil
}

// relay passes on mmdebstrap's steps, and returns its first few errors.
func relay(log io.Reader, progress func(string)) (complaints []string) {
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		line := lines.Text()
		if step, ok := strings.CutPrefix(line, "I: "); ok && strings.HasSuffix(step, "...") && !strings.Contains(step, "/") {
			progress(strings.TrimSuffix(step, "..."))
		} else if (strings.HasPrefix(line, "E: ") || strings.Contains(line, syscall.ENOSPC.Error()[1:])) && len(complaints) < 4 {
			complaints = append(complaints, line)
		}
	}
	_, _ = io.Copy(io.Discard, log)
	return complaints
}

// debianSources returns the host's own release and mirrors if the host is Debian,
// so that a company's mirror serves. Otherwise it leaves the mirror to mmdebstrap.
// targets has a line of "URI SUITE COMPONENT" for each of apt's package lists.
func debianSources(osRelease, targets string) (suite string, sources []string) {
	fields := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[key] = strings.Trim(value, `"'`)
	}
	codename := fields["VERSION_CODENAME"]
	if fields["ID"] != "debian" || codename == "" {
		return "stable", nil
	}
	var mirror string
	for _, wanted := range []string{codename + "-updates", codename, codename + "-security"} {
		for line := range strings.Lines(targets) {
			t := strings.Fields(line)
			// Others' repositories borrow the release's name, but have no updates suite.
			if len(t) != 3 || t[1] != wanted || t[2] != "main" || wanted == codename && mirror != "" && t[0] != mirror {
				continue
			}
			mirror = t[0]
			sources = append(sources, fmt.Sprintf("deb %s %s main", t[0], t[1]))
			break
		}
		if wanted == codename && !slices.ContainsFunc(sources, func(s string) bool { return strings.HasSuffix(s, " "+codename+" main") }) {
			return codename, nil
		}
	}
	return codename, sources
}

// networkOptions picks, from apt's configuration, what is needed to reach a mirror.
func networkOptions(dump string) string {
	var picked strings.Builder
	for line := range strings.Lines(dump) {
		for _, prefix := range []string{"acquire::http", "acquire::check-", "acquire::forceipv", "acquire::retries"} {
			if strings.HasPrefix(strings.ToLower(line), prefix) {
				picked.WriteString(line)
			}
		}
	}
	return picked.String()
}
