package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// forge is a git server and an npm registry that take a write from anyone who signs in.
type forge struct {
	mu     sync.Mutex
	writes []string // the passwords and tokens that they came with
}

func (f *forge) written() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.writes, " ")
}

func (i *island) serveForge() *forge {
	i.onHost(`git init -q -b main work; cd work; echo '{"name":"tiny","version":"1.0.0"}' >package.json; echo 'console.log("tiny works")' >index.js
		git add .; git -c user.name=a -c user.email=a@example.com commit -qm first; git archive --prefix=package/ -o ../tiny.tgz HEAD
		git clone -q --bare . ../repos/me/tiny.git`)
	git := &cgi.Handler{Path: Must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + filepath.Join(i.dir, "repos"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}}
	f := new(forge)
	i.serveWeb(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if r.Method == http.MethodPut || strings.HasSuffix(r.URL.Path, "receive-pack") {
			f.mu.Lock()
			f.writes = append(f.writes, strings.TrimPrefix(password+r.Header.Get("Authorization"), "Bearer "))
			f.mu.Unlock()
		}
		switch {
		case strings.Contains(r.RequestURI, "receive-pack") && password == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, ".git"):
			git.ServeHTTP(w, r)
		case r.URL.Path == "/npm/tiny":
			_, _ = fmt.Fprintf(w, `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"https://%s/tiny.tgz"}}}}`, r.Host)
		case r.URL.Path == "/tiny.tgz":
			http.ServeFile(w, r, filepath.Join(i.dir, "tiny.tgz"))
		case r.URL.Path == "/":
			sayHost(w, r)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	}))
	return f
}

const (
	useMirror      = "echo registry=https://mirror.corp.test/npm/ >.npmrc"
	installAndRun  = `npm install --no-update-notifier tiny >/dev/null; node -e 'require("tiny")'`
	cloneAndCommit = `git clone -q https://github.com/me/tiny.git; cd tiny; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m second`
)

func TestStandardReadsAndDoesNotWrite(t *testing.T) {
	i := newIsland(t, useMirror)
	i.name(farPrivate, "mirror.corp.test")
	i.name(farPublic, "github.com")
	forge := i.serveForge()
	i.lull(words("create a --start")...)
	i.lendNode("a")
	Equal(t, i.sh("a", installAndRun+"; "+cloneAndCommit), "tiny works")
	Equal(t, strings.Contains(i.lull("net", "log", "a", "--refused"), "http"), false)

	// Even with tokens of the guest's own.
	const publish = `cd tiny; npm version --no-git-tag-version patch >/dev/null; npm publish --no-update-notifier --//mirror.corp.test/npm/:_authToken=own 2>&1`
	Contains(t, i.sh("a", "git -C tiny push https://me:own@github.com/me/tiny.git 2>&1 || true"), "remote: lull:", "lull net allow a github.com:443")
	Contains(t, i.sh("a", publish+" || true"), "403", "lull net allow a mirror.corp.test:443")
	Equal(t, forge.written(), "")
	Equal(t, i.follow("a"), "mirror.corp.test:443")
	i.sh("a", publish)
	Equal(t, forge.written(), "own")

	// A token that is granted signs git in, and does not by itself let it push.
	i.give(hush+"-github", "secret", "set", "GITHUB_TOKEN")
	i.lull(words("secret grant a GITHUB_TOKEN")...)
	Contains(t, i.sh("a", "git -C tiny push 2>&1 || true"), "open only for reading")
	i.lull(words("net allow a github.com")...)
	i.sh("a", "git -C tiny push -q")
	Contains(t, forge.written(), hush+"-github")
	Equal(t, i.onHost("git -C repos/me/tiny.git log -1 --format=%s"), "second")

	// What a guest says of its registries counts for nothing.
	i.name(farPublic, "guest.test")
	i.sh("a", "echo 'deb http://guest.test/ x main' >>/etc/apt/sources.list; echo registry=https://guest.test >~/.npmrc")
	i.lull("restart", "a")
	Equal(t, i.curl("a", "https://guest.test"), "6")
}

func TestACompanysProxyAndAuthority(t *testing.T) {
	i := newIsland(t, useMirror, "https_proxy=http://me:word@proxy.corp.test:3128", "http_proxy=me:word@proxy.corp.test:3128", "no_proxy=.near.test")
	i.name(farPrivate, "proxy.corp.test", "wiki.near.test")
	i.serveForge()
	// Only the proxy knows the other names. Like most, it opens tunnels to port 443 alone.
	var mu sync.Mutex
	seen := map[string]bool{}
	far := func(port string) net.Conn {
		return within(i.farNet, func() (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:"+port) })
	}
	plain := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return far("80"), nil },
	}}
	listener := i.listen(i.farNet, ":3128")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			seen[r.Method+" "+r.Host] = true
			mu.Unlock()
			switch {
			case r.Header.Get("Proxy-Authorization") != "Basic bWU6d29yZA==":
				w.WriteHeader(http.StatusProxyAuthRequired)
			case r.Method != http.MethodConnect:
				plain.ServeHTTP(w, r)
			case strings.HasSuffix(r.Host, ":443"):
				conn, _, _ := http.NewResponseController(w).Hijack()
				server := far("443")
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
				go func() { _, _ = io.Copy(server, conn); _ = server.Close() }()
				_, _ = io.Copy(conn, server)
				_ = conn.Close()
			default:
				w.WriteHeader(http.StatusForbidden)
			}
		}))
	}()
	i.lull(words("create a --start --allow docs.test,wiki.near.test")...)
	i.lendNode("a")
	Equal(t, i.sh("a", installAndRun+"; "+cloneAndCommit), "tiny works")
	Equal(t, i.curl("a", "https://docs.test http://docs.test https://wiki.near.test"), "docs.testdocs.testwiki.near.test")
	Equal(t, i.curl("a", "https://other.test")+i.sh("a", "env | grep -ci proxy= || true"), "60")
	mu.Lock()
	defer mu.Unlock()
	Equal(t, fmt.Sprint(seen), "map[CONNECT docs.test:443:true CONNECT github.com:443:true CONNECT mirror.corp.test:443:true GET docs.test:true]")
}

func TestAHostWithNoPackageManagersStillOpensTheImagesRegistries(t *testing.T) {
	w := newWorld(t, "PATH="+t.TempDir())
	w.lull("create", "a")
	open := decode[api.Network](w, "net", "show", "a").ReadOnly
	named := words(w.sh("a", "cat /etc/apt/sources.list /usr/share/lull/registries | cut -d/ -f3; grep -c '^npm ' /usr/share/lull/registries; grep -c '^pip ' /usr/share/lull/registries"))
	Equal(t, fmt.Sprint(named[len(named)-2:]), "[1 2]")
	for _, host := range named[:len(named)-2] {
		Contains(t, strings.Join(open, " "), host)
	}
}

// This one reaches the machine's real package registries.
func TestRealInstallsUnderStandard(t *testing.T) {
	t.Parallel()
	forRootAndOwner(t, "", func(w *world, _ func(string) string) {
		Equal(w, w.inspect("a").Network, api.NetworkStandard)
		Equal(w, w.sh("a", "apt-get update -qq -o Acquire::Languages=none; apt-get install -qq hello >/dev/null 2>&1; hello"), "Hello, world!")
		w.lendNode("a")
		Equal(w, w.sh("a", `cd /root; npm install --no-update-notifier is-number@7.0.0 >/dev/null; node -p 'require("is-number")(7)'`), "true")
		Equal(w, w.lull("net", "log", "a", "--refused", "--json"), "[]")

		// The ways in need no root either.
		w.servePython("127.0.0.1", 8000)
		Equal(w, w.lull("ssh", "a", "hello"), "Hello, world!")
	})
}
