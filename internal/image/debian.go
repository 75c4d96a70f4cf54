package image

import (
	"context"
	"io"

	"lull/api"
	"lull/internal/debian"
	"lull/internal/registries"
)

const labPackages = "bash,python3,git,curl,procps,sudo,ca-certificates"

// Check says how the lab image would be baked here.
func Check() api.Check {
	how := "mmdebstrap can make the lab image"
	if !debian.CanBootstrap() {
		how = "with no mmdebstrap, the lab image is made from Docker Hub's " + debianImage
	}
	return api.Check{Name: "image", Status: api.CheckOK, Detail: how + "; the first start does that, or `lull image bake lab`"}
}

// Debian is the Source of the lab image. It installs from Debian's packages.
func Debian(ctx context.Context, tar io.Writer, progress func(string)) error {
	return debian.Bootstrap(ctx, debian.Order{Retry: "run: lull image bake " + Lab, Options: []string{
		"--variant=minbase", "--include=" + labPackages,
		"--customize-hook=" + registries.DefaultsHook,
		`--customize-hook=rm -f "$1` + debian.HostOptions + `" "$1/etc/resolv.conf" "$1/etc/hostname"`,
	}}, tar, progress)
}
