package registries

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// maxOutput bounds a package manager's answer, and a file of its settings.
const maxOutput = 1 << 20

// tool is a package manager that the host may have.
type tool struct {
	name string
	// programs are its names on PATH, the best first. One with none is only read about.
	programs []string
	// heeds picks the host's variables that bear on its answer. It is given no others.
	heeds func(variable string) bool
	// files is where its settings may be.
	files func(installation) []string
	ask   func(context.Context, installation) (Answer, error)
}

var tools = []tool{apt, npm, pip, golang, cargo, gem, conda}

func oneOf(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func (i installation) ask(ctx context.Context, exposed func(string) bool) (Answer, error) {
	if i.stamp == "" {
		return Answer{}, nil
	}
	if n := slices.IndexFunc(i.files, exposed); n >= 0 {
		return Answer{}, fmt.Errorf("%s is in a folder that a sandbox can write", i.files[n])
	}
	return i.tool.ask(ctx, i)
}

// run returns what the tool's program prints. It runs in /, where no project's settings
// are, and gets only env and what it needs to find itself.
func (i installation) run(ctx context.Context, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, i.program, args...)
	cmd.Dir, cmd.Env = "/", append([]string{"PATH=" + strings.Join(searchPath(), ":"), "HOME=" + os.Getenv("HOME"), "LC_ALL=C.UTF-8"}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, time.Second
	var output boundedText
	// Its complaints are dropped: they may quote a password.
	cmd.Stdout = &output
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w", i.program, err)
	}
	return output.text.String(), nil
}

func (i installation) runJSON(ctx context.Context, answer any, env []string, args ...string) error {
	output, err := i.run(ctx, env, args...)
	if err == nil && json.Unmarshal([]byte(output), answer) != nil {
		return fmt.Errorf("%s did not answer in the JSON expected", i.program)
	}
	return err
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutput {
		return 0, io.ErrShortBuffer
	}
	return b.text.Write(p)
}

// readSettings returns nothing of a file that cannot be read.
func readSettings(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxOutput {
		return ""
	}
	data, _ := os.ReadFile(path)
	return strings.TrimPrefix(string(data), "\ufeff")
}
