package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
)

const (
	// downloadTries is how often a layer's download may break.
	downloadTries = 3
	// stallDeadline ends a download that has gone silent.
	stallDeadline = time.Minute
)

// Pull fetches what a registry now has under name, in the place of any image of that name.
func (l *Library) Pull(ctx context.Context, name string) (store.Image, error) {
	if isBuiltIn(name) || strings.Contains(name, "+") {
		return store.Image{}, api.Errorf(api.CodeInvalid, "%s is made here, not pulled", name).WithHint("lull image bake %s --rebuild", name)
	}
	return l.Share(ctx, name, l.pull)
}

func (l *Library) pull(ctx context.Context, job *Job) (store.Image, error) {
	return job.pull(ctx, job.Name, api.ImagePulled)
}

func (j *Job) pull(ctx context.Context, reference string, kind api.ImageKind) (store.Image, error) {
	j.Progress("asking its registry")
	p, err := j.library.lookUp(ctx, reference)
	if err == nil {
		err = j.checkMachine(ctx)
	}
	if err != nil {
		return store.Image{}, err
	}
	return j.carryOut(ctx, p, kind)
}

// repository is the origin of a pulled image.
type repository struct {
	name.Repository
	puller  *remote.Puller
	login   login
	scratch string
}

// lookUp asks a registry for an image's plan.
func (l *Library) lookUp(ctx context.Context, reference string) (p plan, err error) {
	ref, roundTripper, err := l.Remote.route(reference)
	if err != nil {
		return p, err
	}
	r := &repository{Repository: ref.Context(), login: l.Remote.findLogin(ctx, ref.Context().RegistryStr()), scratch: l.Scratch}
	if r.puller, err = remote.NewPuller(remote.WithTransport(roundTripper), remote.WithAuth(r.login), remote.WithUserAgent("lull")); err != nil {
		return p, err
	}
	top, err := r.puller.Get(ctx, ref)
	if err != nil {
		return p, l.explainLookUp(reference, r, orCause(ctx, err))
	}
	if p, err = planDocument(ctx, r, top.Manifest, maxNesting); err != nil {
		return p, fmt.Errorf("%s cannot be used: %w", reference, r.explain(orCause(ctx, err)))
	}
	return p, nil
}

func orCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *repository) document(ctx context.Context, d v1.Descriptor) ([]byte, error) {
	found, err := r.puller.Get(ctx, r.Digest(d.Digest.String()))
	if err != nil {
		return nil, err
	}
	return found.Manifest, nil
}

func (r *repository) open(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	blob, err := r.puller.Layer(ctx, r.Digest(d.Digest.String()))
	if err != nil {
		return nil, err
	}
	return blob.Compressed()
}

func (r *repository) fetch(ctx context.Context, d v1.Descriptor, progress io.Writer) (io.ReadCloser, error) {
	if d.Size > engine.MaxLayerBytes {
		return nil, errTooLarge
	} else if err := engine.CheckRoom(r.scratch, d.Size); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		s, err := NewSpool(r.scratch)
		if err != nil {
			return nil, err
		}
		if err = r.download(ctx, d, io.MultiWriter(s, progress)); err == nil {
			return readCloser{io.NewSectionReader(s, 0, s.size), s}, nil
		}
		_ = s.Close()
		switch {
		case ctx.Err() != nil || isNoSpace(err):
			return nil, orCause(ctx, err)
		case s.size >= d.Size && s.size > 0:
			return nil, damaged("what %s sent does not match its digest, %s", r.RegistryStr(), d.Digest)
		case s.size == 0 || try == downloadTries:
			// The library has already repeated a request that failed outright.
			return nil, r.explain(err)
		}
	}
}

func (r *repository) download(ctx context.Context, d v1.Descriptor, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallDeadline, func() { cancel(fmt.Errorf("it sent nothing for %v", stallDeadline)) })
	defer stall.Stop()
	blob, err := r.open(ctx, d)
	if err != nil {
		return orCause(ctx, err)
	}
	defer func() { _ = blob.Close() }()
	n, err := io.CopyBuffer(io.MultiWriter(to, postponer{stall}), io.LimitReader(blob, d.Size+1), make([]byte, 256<<10))
	if err == nil && n != d.Size {
		err = fmt.Errorf("the layer's size is not the %d bytes that its manifest gives", d.Size)
	}
	return orCause(ctx, err)
}

type postponer struct{ stall *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.stall.Reset(stallDeadline)
	return len(data), nil
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// explain gives a registry's failure its next step.
func (r *repository) explain(err error) *api.Error {
	if e := api.AsError(err); e.Hint != "" {
		return e
	}
	switch statusOf(err) {
	case 0:
		return api.Errorf(api.CodeRefused, "cannot read from %s: %.400v", r.RegistryStr(), err).
			WithHint("check the name and the network. The host keeps the proxy that it started with, until: lull host stop")
	case http.StatusUnauthorized, http.StatusForbidden:
		return api.Errorf(api.CodeRefused, "%s denied access (%s)", r.RegistryStr(), r.login.story).WithHint("%s", r.loginCommand())
	case http.StatusTooManyRequests:
		return api.Errorf(api.CodeRefused, "%s has had too many requests (%s)", r.RegistryStr(), r.login.story).WithHint("wait, or: %s", r.loginCommand())
	}
	return api.Errorf(api.CodeRefused, "%s answered: %.400v", r.RegistryStr(), err).WithHint("try again later")
}

func (r *repository) loginCommand() string {
	return strings.TrimSuffix("docker login "+r.RegistryStr(), " "+name.DefaultRegistry)
}

// explainLookUp is explain for the first request, whose failure is most often a slip in the name.
func (l *Library) explainLookUp(reference string, r *repository, err error) error {
	e, bare := r.explain(err), !strings.ContainsAny(reference, "/:@")
	switch statusOf(err) {
	case http.StatusNotFound:
		e = api.Errorf(api.CodeNotFound, "there is no image %q, here or at %s", reference, r.RegistryStr()).WithHint("check its name and tag; `lull image ls` shows what is here")
	case http.StatusUnauthorized, http.StatusForbidden:
		// Registries do not tell a stranger which it is.
		e = api.Errorf(api.CodeNotFound, "there is no image %q here, and %s either lacks it or wants another login (%s)", reference, r.RegistryStr(), r.login.story).
			WithHint("check its name, or: %s", r.loginCommand())
	default:
		e.Message = fmt.Sprintf("look for the image %q: %s", reference, e.Message)
	}
	if near := l.nearest(reference); near != "" && (bare || e.Code == api.CodeNotFound) {
		return e.WithHint("did you mean %s? If not, %s", near, e.Hint)
	} else if bare {
		return e.WithHint("use the built-in one (--image %s), or %s", Lab, e.Hint)
	}
	return e
}
