package dockerfile

import (
	"slices"
	"strings"
)

// options lists the instructions that are supported, each with the options that it may have.
var options = map[string][]string{
	"FROM": {"--platform"},
	"RUN":  {"--mount"},
	"COPY": {"--from", "--chown", "--chmod", "--link"},
	"ADD":  {"--chown", "--chmod", "--link"},

	"ARG": nil, "ENV": nil, "USER": nil, "WORKDIR": nil, "ENTRYPOINT": nil, "CMD": nil, "SHELL": nil,

	// These have no effect.
	"LABEL": nil, "MAINTAINER": nil, "EXPOSE": nil, "VOLUME": nil, "STOPSIGNAL": nil,
	"HEALTHCHECK": {"--interval", "--timeout", "--start-period", "--start-interval", "--retries"},
}

// checkSupport refuses what can be seen to be wrong before any variable is known.
func checkSupport(instructions ...instruction) error {
	for _, in := range instructions {
		allowed, supported := options[in.name]
		if !supported {
			return in.refuse("%s is not supported", in.name)
		}
		for _, flag := range in.flags {
			if name, _, hasValue := strings.Cut(flag, "="); !slices.Contains(allowed, name) {
				return in.refuse("%s %s is not supported", in.name, name)
			} else if !hasValue && name != "--link" {
				return in.refuse("%s needs a value: %[1]s=VALUE", name)
			}
		}
		switch {
		case len(in.words) == 0 && in.name != "CMD" && in.name != "ENTRYPOINT":
			return in.refuse("%s needs an argument", in.name)
		case len(in.words) < 2 && (in.name == "COPY" || in.name == "ADD"):
			return in.refuse("%s needs a source and a destination", in.name)
		case in.name == "SHELL" && !in.json:
			return in.refuse(`SHELL takes an array, such as ["/bin/bash", "-c"]`)
		}
	}
	return nil
}
