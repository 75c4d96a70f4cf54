package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"lull/api"
	"lull/internal/store"
)

// Import keeps the image in a tar: an OCI layout, what `docker save` writes, or a root file
// system. If name is empty, the tar must have one. Otherwise it is from CleanNewName.
func (l *Library) Import(ctx context.Context, name string, tar io.Reader) (store.Image, error) {
	a, err := readArchive(tar, l.Scratch)
	if err != nil {
		return store.Image{}, fmt.Errorf("cannot import the file: %w", err)
	}
	defer func() { _ = a.Close() }()
	name, p, err := a.choose(ctx, name)
	if err != nil {
		return store.Image{}, fmt.Errorf("cannot import the file: %w", err)
	}
	return l.Make(ctx, name, func(ctx context.Context, job *Job) (store.Image, error) {
		if err := job.checkMachine(ctx); err != nil {
			return store.Image{}, err
		}
		return job.carryOut(ctx, p, api.ImageImported)
	})
}

// candidate is one of the images in a tar.
type candidate struct {
	names []string
	plan  func() (plan, error)
}

// choose returns the tar's only image, or the one that it calls name.
func (a *archive) choose(ctx context.Context, name string) (string, plan, error) {
	all, err := a.candidates(ctx)
	if err != nil {
		return "", plan{}, err
	}
	var names []string
	for _, c := range all {
		for i, own := range c.names {
			if clean, err := CleanName(own); err == nil {
				c.names[i] = clean
			}
		}
		names = append(names, c.names...)
	}
	i := slices.IndexFunc(all, func(c candidate) bool { return len(all) == 1 || slices.Contains(c.names, name) })
	switch {
	case i < 0:
		return "", plan{}, api.Errorf(api.CodeInvalid, "it holds %d images: %.400s", len(all), cmp.Or(strings.Join(names, ", "), "none has a name")).WithHint("choose one by its name: --as NAME")
	case name == "" && len(names) == 0:
		return "", plan{}, api.Errorf(api.CodeInvalid, "it does not name its image").WithHint("add --as NAME")
	case name == "":
		if name, err = CleanNewName(names[0]); err != nil {
			return "", plan{}, api.AsError(err).WithHint("add --as NAME")
		}
	}
	p, err := all[i].plan()
	return name, p, err
}

// candidates prefers Docker's list where a tar has both, since its index may name platforms that were left out.
func (a *archive) candidates(ctx context.Context) (all []candidate, err error) {
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	// A root file system may have a manifest.json of another kind.
	if data, _ := a.document(ctx, byName("manifest.json")); json.Unmarshal(data, &saved) == nil && len(saved) > 0 && saved[0].Config != "" {
		for _, image := range saved {
			var blobs []v1.Descriptor
			for _, layer := range image.Layers {
				blobs = append(blobs, byPath(layer))
			}
			all = append(all, candidate{image.RepoTags, func() (plan, error) { return planImage(ctx, a, byPath(image.Config), blobs) }})
		}
		return all, nil
	}
	if a.has("oci-layout") {
		return a.layoutCandidates(ctx)
	}
	root := plan{from: a, source: a.digest.String(), layers: []plannedLayer{{byName(wholeArchive), a.digest}}}
	return []candidate{{plan: func() (plan, error) { return root, nil }}}, nil
}

// byPath has a member checked if its name is a digest's.
func byPath(name string) v1.Descriptor {
	if digest, err := v1.NewHash(strings.Replace(strings.TrimPrefix(name, "blobs/"), "/", ":", 1)); err == nil && blobName(digest) == name {
		return v1.Descriptor{Digest: digest}
	}
	return byName(name)
}

// layoutCandidates takes the entries of an OCI layout's index that have one name for the platforms of one image.
func (a *archive) layoutCandidates(ctx context.Context) (all []candidate, err error) {
	data, err := a.document(ctx, byName("index.json"))
	if err != nil {
		return nil, err
	}
	var index document
	if err := json.Unmarshal(data, &index); err != nil || len(index.Manifests) == 0 {
		return nil, notAnImage("its index.json is damaged, or lists no image")
	}
	platforms := map[string][]v1.Descriptor{}
	for _, d := range index.Manifests {
		name := cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"])
		if platforms[name] = append(platforms[name], d); len(platforms[name]) > 1 {
			continue
		}
		all = append(all, candidate{strings.Fields(name), func() (plan, error) { return planIndex(ctx, a, platforms[name], maxNesting) }})
	}
	// Most tools write only the tag there, and "latest" is no name for an image.
	if len(all) == 1 && !strings.ContainsAny(strings.Join(all[0].names, ""), ":/") {
		all[0].names = nil
	}
	return all, nil
}
