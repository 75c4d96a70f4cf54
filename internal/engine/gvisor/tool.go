package gvisor

import (
	"context"
	"errors"
	"io"
	"os"

	"lull/internal/build"
	"lull/internal/engine/control"
	"lull/internal/engine/gvisor/disktool"
	"lull/internal/engine/keepers"
)

// tool is a disk tool that waits for jobs.
type tool struct {
	process *keepers.Process
	conn    control.Conn
	// The first job brings the volumes.
	mountPoints []string
	volumes     []*os.File
}

// startTool returns a disk tool for paths, which can reach the files of disks.
func (e *Engine) startTool(c keepers.Child, disks []disk, paths ...string) (_ *tool, err error) {
	t := new(tool)
	for _, d := range disks {
		if d.LimitMiB > 0 && err == nil {
			var volume *os.File
			volume, err = e.mountVolume(d)
			t.mountPoints, t.volumes = append(t.mountPoints, d.files()), append(t.volumes, volume)
		}
	}
	if err == nil {
		c.Argv = append([]string{e.Build.Program(build.Host), disktool.Command}, paths...)
		t.process, t.conn, err = e.Start(c)
	}
	if err != nil {
		control.CloseFiles(t.volumes...)
		return nil, err
	}
	return t, nil
}

func (t *tool) do(ctx context.Context, job control.Op) error {
	err := t.conn.Do(ctx, control.Request{Op: job, Volumes: t.mountPoints}, t.volumes...)
	control.CloseFiles(t.volumes...)
	t.mountPoints, t.volumes = nil, nil
	return err
}

// end returns once the tool has gone. It can be repeated.
func (t *tool) end() {
	control.CloseFiles(t.volumes...)
	_ = t.conn.Close()
	_ = t.process.Kill(context.Background())
}

// tool runs one job of the disk tool to its end.
func (e *Engine) tool(ctx context.Context, job control.Op, c keepers.Child, paths ...string) error {
	t, err := e.startTool(c, nil, paths...)
	if err != nil {
		return err
	}
	defer t.end()
	return t.do(ctx, job)
}

// readTool is tool for a job that prints its result. Unless it fails, read must take all of that.
func (e *Engine) readTool(ctx context.Context, job control.Op, read func(output io.Reader) error, paths ...string) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		done <- e.tool(ctx, job, keepers.Child{Stdout: w}, paths...)
		_ = w.Close()
	}()
	if err = read(r); err != nil {
		// The tool may be waiting to write.
		_ = r.Close()
	}
	defer control.CloseFiles(r)
	return errors.Join(<-done, err)
}
