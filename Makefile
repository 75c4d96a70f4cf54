# `make run` and `make test` work on a fresh machine. See README.md.

PREFIX ?= /usr/local

# gVisor needs this exact Go, and any newer than 1.21 fetches it.
export GOTOOLCHAIN := go1.27.3
# The programs run in empty roots and inside any image.
export CGO_ENABLED := 0

GO_BUILD := scripts/go build -trimpath -buildvcs=false -ldflags='-s -w'
PROGRAMS := cmd/lull/programs
LINTER := bin/tools/golangci-lint
TEST_PACKAGES := node:nodejs npm:npm ip:iproute2 /usr/share/zoneinfo/Asia/Tokyo:tzdata ssh:openssh-client rsync:rsync

.PHONY: build run test test-vm lint fuzz faults soak bench scale install clean

build:
	$(GO_BUILD) -o $(PROGRAMS)/ ./cmd/lull-host ./cmd/lull-keeper ./cmd/lull-sentry ./cmd/lull-guest
	cat $(PROGRAMS)/lull-* | sha256sum | cut -c1-16 > $(PROGRAMS)/id
	git log -1 --format=%ct > $(PROGRAMS)/committed 2>/dev/null || true
	$(GO_BUILD) -o bin/lull ./cmd/lull

run: build
	@scripts/set-up
	@bin/lull new

# One package at a time: several measure idle cost, or count the host's processes.
test: build
	@scripts/set-up
	@scripts/install-packages $(TEST_PACKAGES)
	scripts/go test -p 1 -parallel 4 -count=1 -timeout 15m ./...

# The whole conformance suite and the end-to-end tests, on the vm engine, emulated.
test-vm: build
	@scripts/set-up
	@scripts/install-packages $(TEST_PACKAGES)
	LULL_TEST_ENGINE=vm scripts/go test -tags vm -p 1 -parallel 2 -count=1 -timeout 0 ./internal/engine/vm/... ./e2e

lint: $(LINTER)
	PATH="$$(scripts/go env GOROOT)/bin:$$PATH" $(LINTER) run --build-tags soak,vm
	scripts/go mod tidy -diff
	GOARCH=arm64 scripts/go build ./...
	shellcheck scripts/* bench/build-stock .ci/run
	shellcheck --shell=sh internal/agent/recipe/*.sh internal/agent/data/*/*.sh
	pyflakes3 internal/agent/recipe/*.py
	mypy --strict --cache-dir=/dev/null internal/agent/recipe/*.py

fuzz:
	scripts/fuzz

# Every fault at every step. FAULTS='-trials 10 -seed 2' is a share of them.
faults: build
	@scripts/set-up
	scripts/go test ./e2e -count=1 -timeout 0 -v -run TestFaultAtEachStep -trials 0 $(FAULTS)

# SOAK='-ops 1000 -seed 2' is a shorter one.
soak: build
	@scripts/set-up
	scripts/go test -count=1 -timeout 0 -v -tags soak -run TestSoak ./e2e $(SOAK)

# SCALE='-hibernated 200 -running 20' is a smaller one.
scale: build
	@scripts/set-up
	scripts/go run ./bench -lull bin/lull -parts scale $(SCALE)

bench: build bin/stock/runsc
	@scripts/set-up
	@scripts/install-packages tmux:tmux slirp4netns:slirp4netns
	$(GO_BUILD) -o bin/tools/ ./bench/traffic ./bench/vminit
	scripts/go run ./bench -lull bin/lull -runsc bin/stock/runsc $(BENCH)

install: build
	install -D -m 755 bin/lull "$(DESTDIR)$(PREFIX)/bin/lull"

clean:
	rm -rf bin $(PROGRAMS)/lull-* $(PROGRAMS)/id $(PROGRAMS)/committed

$(LINTER):
	GOBIN="$(CURDIR)/bin/tools" scripts/go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

bin/stock/runsc: go.mod bench/build-stock
	@scripts/install-packages cc:gcc /usr/include/linux/fcntl.h:linux-libc-dev
	bench/build-stock bin/stock
