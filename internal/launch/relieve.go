package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/build"
	"lull/internal/home"
	"lull/internal/lifecycle"
)

// Announce is called by the host that holds the store's lock. It lets a command learn the
// host's version without asking.
func Announce(h home.Home, v api.Version) error {
	data, _ := json.Marshal(v)
	return os.WriteFile(h.HostLock(), data, 0o600)
}

// isNewer reports whether this command is newer than the last host to announce itself. It only
// saves asking: the host has the last word.
func (l Launcher) isNewer() bool {
	var host api.Version
	data, _ := os.ReadFile(l.Home.HostLock())
	_ = json.Unmarshal(data, &host)
	own, err := build.VersionOf(l.Programs)
	return err == nil && build.Newer(own, host)
}

// HostIsOlder reports whether a host runs, and is older than this command.
func (l Launcher) HostIsOlder(ctx context.Context) bool {
	conn, err := l.Existing(ctx)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return l.isNewer()
}

// Successor is Existing, once any host that is being started has been.
func (l Launcher) Successor(ctx context.Context) (net.Conn, error) {
	lock, err := l.lockStart()
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	return l.Existing(ctx)
}

// relieve asks the host to make way for version, and reports whether it is going. The caller
// holds the start lock, so that no older command starts a host in the gap.
func (l Launcher) relieve(ctx context.Context, version api.Version) bool {
	var pid int
	web := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := l.Existing(ctx)
		if err == nil {
			pid = peerPID(conn)
		}
		return conn, err
	}}}
	defer web.CloseIdleConnections()
	ask := func(method, path string, body []byte, answer any) (status int) {
		req, _ := http.NewRequestWithContext(ctx, method, "http://lull/v1"+path, bytes.NewReader(body))
		res, err := web.Do(req)
		if err != nil {
			return 0
		}
		defer func() { _ = res.Body.Close() }()
		_ = json.NewDecoder(res.Body).Decode(answer)
		return res.StatusCode
	}
	body, _ := json.Marshal(version)
	if status := ask(http.MethodPost, api.HandOverPath, body, new(any)); status != http.StatusNotFound {
		return status == http.StatusOK
	}

	// A host from before that call hibernates everything if it is stopped, and loses nothing
	// if it is killed while it has no work.
	var host api.HostStatus
	if ask(http.MethodGet, "/host", nil, &host) != http.StatusOK || pid == 0 || host.PID != pid {
		return false
	}
	for state := range host.Sandboxes {
		if lifecycle.InFlight(state) {
			return false
		}
	}
	return callers(pid, filepath.Base(l.Home.Socket())) == 1 && unix.Kill(pid, unix.SIGKILL) == nil
}

func peerPID(conn net.Conn) (pid int) {
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(cred.Pid)
			}
		})
	}
	return pid
}

// callers counts the connections that a process has accepted on its socket of that name.
func callers(pid int, socket string) int {
	open := map[string]bool{}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		open[target] = true
	}
	const stateField, inodeField, connected = 5, 6, "03"
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", pid))
	count := 0
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if strings.HasSuffix(line, "/"+socket+"\n") && len(fields) > inodeField && fields[stateField] == connected && open["socket:["+fields[inodeField]+"]"] {
			count++
		}
	}
	return count
}
