// Package debian makes trees of Debian's packages with mmdebstrap, which needs no root.
package debian

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"lull/api"
)

const (
	bootstrapper = "mmdebstrap"
	// InstallHint is the command that gets what Bootstrap needs.
	InstallHint = "sudo apt-get install mmdebstrap debian-archive-keyring"
	// HostOptions is the file in a tree that holds the host's options for apt, and so perhaps a password.
	HostOptions = "/etc/apt/apt.conf.d/99host"
)

// Order describes a tree.
type Order struct {
	// Suite is a release's code name. Without one it is the host's own release, or the stable one.
	Suite string
	// Options are mmdebstrap's.
	Options []string
	// Retry ends the hint of a failure.
	Retry string
}

// CanBootstrap reports whether mmdebstrap is installed.
func CanBootstrap() bool {
	_, err := exec.LookPath(bootstrapper)
	return err == nil
}

// Bootstrap writes a tree as a tar.
func Bootstrap(ctx context.Context, o Order, tar io.Writer, progress func(string)) error {
	if !CanBootstrap() {
		return api.Errorf(api.CodeUnsupported, "%s is not installed", bootstrapper).WithHint(InstallHint)
	}
	// If apt is missing or says nothing, mmdebstrap's own defaults apply.
	release, _ := os.ReadFile("/etc/os-release")
	targets, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages").Output()
	config, _ := exec.CommandContext(ctx, "apt-config", "dump", "--no-empty", "Acquire").Output()
	suite, sources := debianSources(string(release), string(targets), o.Suite)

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
	args := append([]string{"--format=tar", `--setup-hook=upload "` + options.Name() + `" ` + HostOptions}, o.Options...)
	if len(sources) == 0 && o.Suite != "" {
		args = append(args, "--setup-hook="+addSecuritySuite)
	}
	cmd := exec.CommandContext(ctx, bootstrapper, slices.Concat(args, []string{suite, "-"}, sources)...)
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
			WithHint("check that `apt-get update` works and that %s has 1 GiB free, then %s", os.TempDir(), o.Retry)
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
