package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"lull/api"
)

// recipe is a project's Dockerfile, read once.
type recipe struct {
	text []byte
	api.ProjectBuild
}

// ownImage names what the Dockerfile is built as. The file has no say in it, so it can replace no other image.
func (u *projectUp) ownImage() string {
	folder := u.file.Folder()
	return fmt.Sprintf("%s-%.6x", api.Legalize("project-"+filepath.Base(folder)), sha256.Sum256([]byte(folder)))
}

// imageName is the image that the file asks for.
func (u *projectUp) imageName() string {
	base := cmp.Or(u.file.Image, u.file.Base)
	if u.file.Dockerfile != "" {
		base = u.ownImage()
	}
	switch {
	case u.file.Agent == "":
		return cmp.Or(base, u.defaults.Image)
	case base == "" || base == labImage:
		return u.file.Agent
	}
	return u.file.Agent + "+" + base
}

// planBuild reads the Dockerfile, and finds out whether it is to be built and what that would pull.
func (u *projectUp) planBuild(ctx context.Context) error {
	if u.file.Dockerfile == "" {
		return nil
	}
	text, err := readWithin(u.file.Folder(), filepath.Join(u.file.Folder(), u.file.Dockerfile))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no file %s", u.file.Dockerfile)
	}
	if err != nil {
		return u.file.Blame("dockerfile", err)
	}
	last, sum := u.record.Built, fmt.Sprintf("%x", sha256.Sum256(text))
	if sum == last.Sum && u.file.ProjectImage == u.record.Applied.ProjectImage && !u.choice.Rebuild {
		return nil
	}
	sources, err := u.api.DockerfileImages(ctx, string(text))
	for _, image := range sources {
		if u.defaults.Doubts(image) && (!slices.Contains(last.Sources, image) || strings.Contains(image, "$") && sum != last.Sum) {
			u.widen("image "+image, "dockerfile: build from %.300q, which is pulled with your credentials, or else is one of your own", image)
		}
	}
	u.recipe = &recipe{text, api.ProjectBuild{Sum: sum, Sources: sources}}
	return u.withWayIn(err)
}

// withWayIn keeps a broken Dockerfile from locking the user out.
func (u *projectUp) withWayIn(err error) error {
	if err == nil || !u.exists() {
		return err
	}
	return api.AsError(err).WithHint("correct %s, or go in as it is: lull up %s", u.file.Dockerfile, u.sandbox.Name)
}

// build runs the Dockerfile under the network that the sandbox is to have.
func (u *projectUp) build(ctx context.Context) error {
	if u.recipe == nil {
		return nil
	}
	// The build gets the text that was asked about, and the very folder that was found inside the project.
	dir, err := u.openContext()
	if err != nil {
		return u.file.Blame("dockerfile", fmt.Errorf("cannot use the context: %w", err))
	}
	defer func() { _ = dir.Close() }()
	private, err := os.MkdirTemp("", "lull-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(private) }()
	dockerfile := filepath.Join(private, "Dockerfile")
	if err := u.copyRecipe(dockerfile); err != nil {
		return err
	}
	want := u.plan.Want
	req := api.BuildRequest{Name: u.ownImage(), Network: want.Network, Allow: want.Allow, Deny: want.Deny, CPUs: &want.CPUs}
	if want.MemoryMiB > api.BuildMemoryMiB {
		req.MemoryMiB = &want.MemoryMiB
	}
	contextDir := u.file.Folder()
	if u.file.Context != "." {
		contextDir = fmt.Sprint("/proc/self/fd/", dir.Fd())
	}
	image, err := u.buildImage(ctx, req, dockerfile, contextDir)
	u.recipe.Build = image.Build
	return u.withWayIn(err)
}

func (u *projectUp) openContext() (*os.File, error) {
	root, err := os.OpenRoot(u.file.Folder())
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return root.OpenFile(u.file.Context, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// copyRecipe writes the Dockerfile to path, with its own list of what to ignore if it has one.
func (u *projectUp) copyRecipe(path string) error {
	const suffix = ".dockerignore"
	ignored, err := readWithin(u.file.Folder(), filepath.Join(u.file.Folder(), u.file.Dockerfile+suffix))
	if err == nil {
		err = os.WriteFile(path+suffix, ignored, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, u.recipe.text, 0o600)
}

// noteImage says, at each up until the sandbox moves, that the file has gone on to another image.
func (u *projectUp) noteImage(record *api.Project) {
	s, name, last := u.sandbox, u.imageName(), u.record
	if u.recipe != nil {
		record.Built = u.recipe.ProjectBuild
	}
	standsOn := s.Image + " " + s.ImageBuild
	if u.file.ProjectImage != last.Applied.ProjectImage || record.Built.Build != last.Built.Build {
		record.Behind = standsOn
	}
	current := name == s.Image && (u.file.Dockerfile == "" || s.ImageBuild == "" || s.ImageBuild == record.Built.Build)
	switch {
	case current || record.Behind != standsOn:
		record.Behind = ""
	case name == s.Image:
		u.say("%s is on an older build of %s. To move it, which resets its own disk: lull rebuild %[1]s", s.Name, u.file.Dockerfile)
	default:
		u.say("%s is still on %s. To move it, which resets its own disk: lull rebuild %[1]s --image %[3]s", s.Name, s.Image, name)
	}
}
