package manager

import (
	"context"
	"slices"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/image"
	"lull/internal/store"
)

// MakeTemplate makes an image of a sandbox's root disk as it is now. It wakes nothing. A
// template of that name gets a new build.
func (m *Manager) MakeTemplate(ctx context.Context, ref string, req api.TemplateRequest, actor string) (api.Image, error) {
	name, err := image.CleanNewName(req.Name)
	if err != nil {
		return api.Image{}, err
	}
	if other, taken := m.Images.Current(name); taken && other.Kind != api.ImageTemplate {
		return api.Image{}, api.Errorf(api.CodeExists, "%s is an image, and not a template", name).WithHint("choose another name, or: lull image rm %s", name)
	}
	var made store.Image
	err = m.enqueue(ctx, ref, byUser("template", actor), func(op *operation) (err error) {
		if err := needDisk("make a template of", op.current()); err != nil {
			return err
		}
		if made, err = m.Images.Make(op.life, name, op.template); err != nil {
			return explain("make a template of "+op.current().Name, err, "lull doctor")
		}
		return nil
	})
	if err != nil {
		return api.Image{}, err
	}
	return image.Describe(made), nil
}

func (op *operation) template(ctx context.Context, job *image.Job) (store.Image, error) {
	r, layer := op.current(), image.NewID()
	base := op.manager.imageOf(r)
	job.Progress("copying the disk of " + r.Name)
	disk, _, err := op.capture(engine.CopySpec{Root: r.ID})
	if err != nil {
		return store.Image{}, err
	}
	defer disk.Discard()
	job.KeepLayer(layer)
	bytes, err := disk.Seal(ctx, layer)
	return store.Image{
		Kind: api.ImageTemplate, Layers: append(slices.Clone(base.Layers), layer), Bytes: base.Bytes + bytes,
		Config: base.Config, Baked: base.Baked, Agent: base.Agent,
	}, err
}
