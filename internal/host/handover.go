package host

import (
	"log/slog"
	"net/http"

	"lull/api"
	"lull/internal/build"
	"lull/internal/server"
)

var _ server.Relievable = (*host)(nil)

func (h *host) countingWork(next http.Handler) http.Handler {
	add := func(n int) {
		h.admitMu.Lock()
		defer h.admitMu.Unlock()
		h.working += n
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if server.IsWork(r) {
			add(1)
			defer add(-1)
		}
		next.ServeHTTP(w, r)
	})
}

func (h *host) HandOver(to api.Version) error {
	h.admitMu.Lock()
	defer h.admitMu.Unlock()
	select {
	case <-h.stopping:
		return nil
	default:
	}
	if !build.Newer(to, h.version) {
		return api.Errorf(api.CodeRefused, "the build %.40q is no newer than the host's", to.Build).WithHint("lull host stop")
	}
	if h.working > 0 || !h.manager.CloseIfQuiet() {
		return api.Errorf(api.CodeRefused, "the host has work in hand").WithHint("ask again when that has ended")
	}
	slog.Info("handing over", "build", to.Build)
	h.relieved = true
	close(h.stopping)
	return nil
}
