package sentry

import (
	"os"
	_ "unsafe" // for go:linkname

	gvisor "gvisor.dev/gvisor/pkg/sentry/control"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/state"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot"
)

//go:linkname saveWithOpts gvisor.dev/gvisor/runsc/boot.(*Loader).saveWithOpts
func saveWithOpts(*boot.Loader, *state.SaveOpts, *controlapi.SaveRestoreExecOpts) error

// checkpoint writes a paused kernel to files.
func checkpoint(l *boot.Loader, files []*os.File) error {
	opts, err := gvisor.ConvertToStateSaveOpts(&controlapi.SaveOpts{
		FilePayload:   urpc.FilePayload{Files: files},
		HavePagesFile: true,
		Metadata:      statefile.CompressionLevelNone.ToMetadata(),
		// Without this a failed save would end the sandbox.
		Resume: true,
	})
	if err != nil {
		return err
	}
	defer func() { _ = opts.Close() }()
	opts.PagesFile = closingLater{&summing{AsyncWriter: opts.PagesFile}}
	return saveWithOpts(l, opts, new(controlapi.SaveRestoreExecOpts))
}

// closingLater keeps the guest from waiting some 30 ms for io_destroy. By then every write has
// ended, and the host's sync reports any that did not reach the disk.
type closingLater struct{ stateio.AsyncWriter }

func (w closingLater) Close() error {
	go func() { _ = w.AsyncWriter.Close() }()
	return nil
}
