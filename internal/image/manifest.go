package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"lull/api"
)

const (
	// maxDocument bounds an index, a manifest or a configuration.
	maxDocument = 16 << 20
	// maxNesting bounds indexes within indexes.
	maxNesting = 4
)

// origin is where an image's parts are: a registry or a tar. It checks the digests that it is given.
type origin interface {
	// document returns an index or a manifest.
	document(ctx context.Context, d v1.Descriptor) ([]byte, error)
	// open returns a configuration or a layer. Its reader ends in an error if the digest is wrong.
	open(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error)
	// fetch is open for a reader that may have to wait its turn. It copies what it downloads to progress.
	fetch(ctx context.Context, d v1.Descriptor, progress io.Writer) (io.ReadCloser, error)
}

// plan is an image whose layers have yet to be read.
type plan struct {
	from origin
	// source is the digest of its manifest or, lacking one, of what else describes it.
	source string
	config api.ImageConfig
	layers []plannedLayer // the lowest first
}

type plannedLayer struct {
	// blob is its tar as the origin has it, compressed or not, and diffID is the digest of the tar itself.
	blob   v1.Descriptor
	diffID v1.Hash
}

// document has the fields of an index and of a manifest, since few are sure to say which they are.
type document struct {
	SchemaVersion int             `json:"schemaVersion"`
	Manifests     []v1.Descriptor `json:"manifests"`
	Config        v1.Descriptor   `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
}

var ownPlatform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

func unusable(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeRefused, format, args...).WithHint("use another image, or another tag of this one")
}

// planDocument follows a manifest, or up to depth indexes, to the image for this machine.
func planDocument(ctx context.Context, from origin, data []byte, depth int) (plan, error) {
	var doc document
	switch err := json.Unmarshal(data, &doc); {
	case err != nil:
		return plan{}, unusable("its manifest is damaged: %.200v", err)
	case doc.SchemaVersion == 1:
		return plan{}, unusable("it is in Docker's retired first format")
	case doc.Manifests != nil:
		return planIndex(ctx, from, doc.Manifests, depth)
	case !doc.Config.MediaType.IsConfig():
		return plan{}, unusable("it is not a container image: its type is %.100q", doc.Config.MediaType)
	}
	p, err := planImage(ctx, from, doc.Config, doc.Layers)
	p.source = digestOf(data).String()
	return p, err
}

func planIndex(ctx context.Context, from origin, manifests []v1.Descriptor, depth int) (plan, error) {
	if depth == 0 {
		return plan{}, unusable("its indexes are nested over %d deep", maxNesting)
	}
	chosen, err := choosePlatform(manifests)
	if err != nil {
		return plan{}, err
	}
	data, err := from.document(ctx, chosen)
	if err != nil {
		return plan{}, err
	}
	return planDocument(ctx, from, data, depth-1)
}

// choosePlatform prefers the variant that every processor of the kind can run.
func choosePlatform(manifests []v1.Descriptor) (v1.Descriptor, error) {
	for _, fits := range []func(*v1.Platform) bool{
		func(p *v1.Platform) bool {
			return p != nil && p.Satisfies(ownPlatform) && slices.Contains([]string{"", "v1", "v8"}, p.Variant)
		},
		func(p *v1.Platform) bool { return p == nil || p.Satisfies(ownPlatform) },
	} {
		if i := slices.IndexFunc(manifests, func(d v1.Descriptor) bool { return fits(d.Platform) }); i >= 0 {
			return manifests[i], nil
		}
	}
	var others []string
	for _, d := range manifests {
		// An attestation has no platform to speak of.
		if d.Platform.OS != "unknown" {
			others = append(others, d.Platform.String())
		}
	}
	return v1.Descriptor{}, wrongPlatform(others...)
}

func wrongPlatform(others ...string) error {
	if len(others) == 0 {
		return unusable("its index lists no image")
	}
	return unusable("it is for %.200s, and this machine is %s", strings.Join(others, ", "), ownPlatform.String())
}

func planImage(ctx context.Context, from origin, config v1.Descriptor, blobs []v1.Descriptor) (plan, error) {
	data, err := readDocument(from.open(ctx, config))
	if err != nil {
		return plan{}, err
	}
	file, err := v1.ParseConfigFile(bytes.NewReader(data))
	switch {
	case err != nil:
		return plan{}, unusable("its configuration is damaged: %.200v", err)
	case file.OS != "" && file.OS != ownPlatform.OS || file.Architecture != "" && file.Architecture != ownPlatform.Architecture:
		return plan{}, wrongPlatform(file.OS + "/" + file.Architecture)
	case len(file.RootFS.DiffIDs) != len(blobs):
		return plan{}, unusable("it has %d layers, and its configuration has digests for %d", len(blobs), len(file.RootFS.DiffIDs))
	case len(blobs) == 0:
		return plan{}, unusable("it has no files")
	}
	c := file.Config
	p := plan{from: from, source: digestOf(data).String(), config: api.ImageConfig{Env: c.Env, User: c.User, Entrypoint: c.Entrypoint, Cmd: c.Cmd, Shell: c.Shell}}
	if c.WorkingDir != "" {
		p.config.Workdir = path.Join("/", c.WorkingDir)
	}
	for i, diffID := range file.RootFS.DiffIDs {
		p.layers = append(p.layers, plannedLayer{blobs[i], diffID})
	}
	return p, checkDepth(len(blobs))
}

// layerNames names each layer for itself and all below it, since how a tar unpacks depends on those.
func (p plan) layerNames() (names []string) {
	var chain [sha256.Size]byte
	for _, layer := range p.layers {
		chain = sha256.Sum256(fmt.Append(chain[:], layer.diffID))
		names = append(names, strings.ToLower(base32.StdEncoding.EncodeToString(chain[:20])))
	}
	return names
}

func readDocument(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(data) > maxDocument {
		return nil, unusable("its manifest or configuration is over %d MiB", maxDocument>>20)
	}
	return data, err
}

func digestOf(data []byte) v1.Hash {
	digest, _, _ := v1.SHA256(bytes.NewReader(data))
	return digest
}
