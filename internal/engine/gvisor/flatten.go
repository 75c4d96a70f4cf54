package gvisor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"path/filepath"

	"lull/internal/engine/gvisor/disktool"
	"lull/internal/engine/keepers"
)

// RunOver runs a program in dir, as the guest's root, with the path of the layers' merged tree as
// its last argument. The program sees the host's files too, so it must follow no link in that tree.
func (e *Engine) RunOver(ctx context.Context, layers []string, dir string, argv, env []string) error {
	program, err := json.Marshal(disktool.Program{Dir: dir, Argv: argv, Env: env})
	if err != nil {
		return err
	}
	draft := filepath.Join(keepers.TrashDir, rand.Text())
	defer func() { _ = e.remove(context.WithoutCancel(ctx), e.Path(draft)) }()
	disk, err := e.draftDisk(draft, layers)
	if err != nil {
		return err
	}
	return e.tool(ctx, disktool.RunOver, keepers.Child{}, append([]string{string(program)}, disk...)...)
}
