package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"lull/api"
	"lull/internal/engine"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
	"lull/internal/testkit/tars"
)

// imageWorld has no image. It borrows the template's build, which takes time to unpack.
func imageWorld(t *testing.T) *world {
	w := emptyWorld(t)
	OK(t, os.Mkdir(w.home, 0o700))
	OK(t, os.Symlink(filepath.Join(template, "builds"), filepath.Join(w.home, "builds")))
	w.adopt(subject)
	return w
}

func (w *world) noteIn(sandbox string) string {
	w.Helper()
	return strings.Split(w.lull("exec", sandbox, "--", "/bare", "tree", "/note"), `"`)[1]
}

// imageRows gives a list's names, kinds and users.
func (w *world) imageRows() (rows string) {
	for _, i := range decode[[]api.Image](w, "image", "ls") {
		rows += fmt.Sprint(i.Name, " ", i.Kind, map[bool]string{true: " superseded"}[i.Superseded], map[bool]string{true: " removed"}[i.Removed], i.UsedBy, "; ")
	}
	return rows
}

func TestALayeredImageGivesExactlyItsTree(t *testing.T) {
	needRoot(t)
	const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	layered := ociImage(v1.Config{}, bareLayer(), gzipLayer(tars.Of(
		tars.Folder("t", 0o755), tars.Folder("t/tmp", 0o1777), tars.Folder("t/home", 0o2750).OwnedBy(1000, 50).With("user.folder", "f"),
		tars.File("t/home/gone", 0o644, ""), tars.File("t/ping", 0o755, "ping").With("security.capability", netRaw),
		tars.File("t/su", 0o4755, "su").OwnedBy(0, 65534), tars.Link("t/su-too", "t/su"), tars.Special("t/pipe", tar.TypeFifo),
		tars.File("t/opaque/old", 0o644, ""), tars.File("t/tree/deep/old", 0o644, ""), tars.Folder("t/real", 0o711), tars.Symlink("t/alias", "/t/real"),
	)), gzipLayer(tars.Of(
		tars.Whiteout("t/home/.wh.gone"), tars.File("t/home/mine", 0o600, "mine").OwnedBy(1000, 1000).With("user.tag", "x"),
		tars.Whiteout("t/opaque/.wh..wh..opq"), tars.File("t/opaque/new", 0o644, "new"), tars.Whiteout("t/.wh.tree"),
		tars.File("t/tmp/left", 0o666, ""), tars.File("t/alias/file", 0o444, "aliased"),
	)), gzipLayer(tars.Of(tars.Link("t/ping-too", "t/ping"), tars.Folder("t/tree", 0o700))))
	want := strings.ReplaceAll(`/t 40755 0:0
/t/alias 120777 0:0 -> /t/real
/t/home 42750 1000:50 user.folder=66
/t/home/mine 100600 1000:1000 "mine" @ user.tag=78
/t/opaque 40755 0:0
/t/opaque/new 100644 0:0 "new" @
/t/ping 100755 0:0 "ping" @ security.capability=`+fmt.Sprintf("%x", netRaw)+`
/t/ping-too 100755 0:0 = /t/ping
/t/pipe 10644 0:0
/t/real 40711 0:0
/t/real/file 100444 0:0 "aliased" @
/t/su 104755 0:65534 "su" @
/t/su-too 104755 0:65534 = /t/su
/t/tmp 41777 0:0
/t/tmp/left 100666 0:0 "" @
/t/tree 40700 0:0`, "@", fmt.Sprint("@", tars.Modified.Unix()))
	for user, open := range map[string]func(*testing.T) *world{"root": imageWorld, "rootless": ownersWorld} {
		t.Run(user, func(t *testing.T) {
			h := newHub(open(t))
			h.push("library/layered", layered)
			h.lull(words("create a --image layered")...)
			Equal(t, h.lull(words("exec a -- /bare tree /t")...), want)
			if h.user != nil {
				h.push("library/far", ociImage(v1.Config{}, gzipLayer(tars.Of(tars.File("f", 0o644, "").OwnedBy(70000, 0)))))
				h.refused(1, words("image pull far"), "70000:0", "/etc/subuid")
			}
			h.lull(words("rm a --force")...)
			h.lull(words("image rm layered")...)
			Equal(t, h.storedLayers(), 0)
		})
	}
}

func TestAOneBinaryImageTakesEveryVerb(t *testing.T) {
	h := newHub(imageWorld(t))
	h.push("library/bare", ociImage(v1.Config{}, bareLayer()))
	h.lull(words("create a --start --image bare")...)
	h.lull(words("run a -d --name idler -- /bare wait")...)
	h.onHost("echo -n copied >in")
	h.lull(words("cp in a:/note")...)
	for _, verb := range []string{"pause", "resume", "sleep", "wake", "hibernate", "wake"} {
		h.lull(verb, "a")
	}
	Contains(t, h.lull("ps", "a"), "running")
	for _, verb := range []string{"stop", "start", "restart"} {
		h.lull(verb, "a")
	}
	h.lull(words("cp a:/note out")...)
	Equal(t, h.onHost("cat out")+h.noteIn("a"), "copiedcopied")
	Contains(t, h.lull(words("files a:/")...), "bare")
	Equal(t, h.lull(words("exec a -- /bare facts")...), "0 0 /workspace  []")
	h.lull(words("exec a --user 1000 -- /bare write /tmp/scratch text")...)
	Contains(t, h.lull(words("exec a -- /bare tree /etc/hosts")...), `\ta `)
	Equal(t, h.try(words("exec a -- sh")...).code, 127)
	term := h.onTerminal("shell", "a")
	term.expect("this image has no shell")
	Equal(t, term.exitCode(), 127)
	h.lull(words("reset a -y")...)
	Equal(t, h.try(words("exec a -- /bare tree /note")...).code, 1)
	h.lull(words("rm a -y")...)

	h.push("library/configured", ociImage(v1.Config{
		Env: []string{"PATH=/", "GREETING=hello"}, User: "app", WorkingDir: "/srv/app", Entrypoint: []string{"bare", "write", "/srv/app/wrote"}, Cmd: []string{"usual"},
	}, bareLayer(), gzipLayer(tars.Of(tars.File("etc/passwd", 0o644, "app:x:70:71::/srv:/sbin/nologin\n")))))
	h.lull(words("create b --image configured")...)
	Equal(t, h.lull(words("exec b -- bare facts")...), "70 71 /srv/app hello []")
	Equal(t, h.lull(words("exec b --user root --workdir / --env GREETING=own -- bare facts")...), "0 0 / own []")
	h.onHost("echo root:x:0:0::/:/x > passwd; echo app:x:70:71::/srv:/x >> passwd")
	h.lull(words("cp passwd b:/etc")...)
	h.lull(words("cp passwd b:/srv/app")...)
	Contains(t, h.lull(words("exec b -- bare tree /etc/passwd")...), " 0:0 ")
	Contains(t, h.lull(words("exec b -- bare tree passwd")...), " 70:71 ")
	for sandbox, given := range map[string]string{"usual": "", "given": " -- given"} {
		h.lull(words("create " + sandbox + " --start --image configured --entrypoint" + given)...)
		h.lull("wait", sandbox, "--state", "completed")
		Contains(t, h.lull("exec", sandbox, "--", "bare", "tree", "wrote"), `70:71 "`+sandbox+`"`)
	}
}

func TestPullsShareLayersAndKeepWhatIsNeeded(t *testing.T) {
	h := newHub(imageWorld(t))
	top, other := noteLayer("first"), noteLayer("other")
	foreign := withConfig(ociImage(v1.Config{}, noteLayer("foreign")), func(f *v1.ConfigFile) { f.Architecture = "s390x" })
	forPlatform := func(image v1.Image, arch string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
	}
	index := mutate.AppendManifests(empty.Index, forPlatform(foreign, "s390x"), forPlatform(ociImage(v1.Config{}, bareLayer(), top), runtime.GOARCH))
	h.push("library/app:1", index)
	h.push("team/other", ociImage(v1.Config{}, bareLayer(), other))

	// The shared layer is held back until both pulls have got to the one above it.
	h.meddleWith(bareLayer(), func(out http.ResponseWriter, blob []byte) {
		h.eventually("both pulls are under way", func() bool { return h.fetchesOf(top)+h.fetchesOf(other) == 2 })
		_, _ = out.Write(blob)
	})
	h.lull("host", "start")
	var pulls sync.WaitGroup
	var progress string
	pulls.Go(func() { progress = h.try("image", "pull", "-v", "team/other").stderr })
	Equal(t, decode[api.Sandbox](h.world, words("create a --start --image docker.io/library/app:1")...).Image, "app:1")
	pulls.Wait()
	Contains(t, progress, "image team/other: downloaded", "unpacking layer 2 of 2")
	first := h.inspect("a").ImageBuild
	Equal(t, decode[api.Image](h.world, "image", "pull", "app:1").Build, first)
	pinned := h.address + "/library/app@" + Must(index.Digest()).String()
	Equal(t, decode[api.Image](h.world, "image", "pull", pinned).Name, pinned)
	h.lull("image", "rm", pinned)
	Equal(t, fmt.Sprint(h.fetchesOf(bareLayer()), h.fetchesOf(top), h.storedLayers(), " ", h.noteIn("a")), "1 1 3 first")

	for _, text := range []string{"second", "third"} {
		h.push("library/app:1", ociImage(v1.Config{}, bareLayer(), noteLayer(text)))
		h.lull(words("image bake app:1 --rebuild")...)
	}
	Contains(t, h.imageRows(), "app:1 pulled[]; app:1 pulled superseded[]; ", "app:1 pulled superseded[a]; ", "team/other pulled[]; ")
	Equal(t, len(decode[api.ImagesFreed](h.world, "image", "prune").Removed), 1)
	h.lull(words("create b --image app:1")...)
	Contains(t, h.lull(words("image rm app:1")...), first+" stays for a")
	h.lull(words("image prune --all")...)
	Equal(t, h.imageRows(), "app:1 pulled removed[b]; app:1 pulled removed[a]; ")
	h.lull(words("reset a -y")...)
	Equal(t, h.noteIn("a")+h.noteIn("b"), "firstthird")

	// A look frees nothing. The next host frees that image, and what a dead one left.
	h.lull(words("rm a --force")...)
	h.lull("host", "stop")
	h.onHost("mkdir -p store/gvisor/layers/orphan/etc store/gvisor/layers/part.DRAFT")
	Contains(t, h.lull("image", "ls"), "app:1 (removed)")
	Equal(t, h.storedLayers(), 5)
	Equal(t, h.noteIn("b"), "third")
	h.eventually("only b's layers are left", func() bool { return h.storedLayers() == 2 })

	h.push("library/foreign", foreign)
	h.push("library/foreign:index", mutate.AppendManifests(empty.Index, forPlatform(foreign, "s390x")))
	for reference, says := range map[string]string{
		"foreign": "it is for linux/s390x", "foreign:index": "it is for linux/s390x", "app:9": `no image "app:9"`, "labb": "did you mean lab?", "claude": "did you mean claude-code?",
	} {
		h.refused(1, words("create c --image "+reference), says)
	}
	h.refused(2, words("create c --image Python"), "not an image's name")
	h.refused(2, words("image pull lab"), "lull image bake lab --rebuild")
	h.refused(1, words("inspect c"), "no sandbox")
}

func TestNothingIsKeptOfABadImage(t *testing.T) {
	h := newHub(imageWorld(t))
	good, corrupt, broken := noteLayer("good"), noteLayer("corrupt"), noteLayer("broken once")
	h.push("library/corrupt", ociImage(v1.Config{}, good, corrupt))
	h.meddleWith(corrupt, func(out http.ResponseWriter, blob []byte) {
		// The time in a gzip header is covered by no checksum but the blob's digest.
		blob[5]++
		_, _ = out.Write(blob)
	})
	h.push("library/liar", withConfig(ociImage(v1.Config{}, noteLayer("poison")), func(f *v1.ConfigFile) { f.RootFS.DiffIDs[0] = Must(good.DiffID()) }))
	h.push("library/huge", ociImage(v1.Config{}, good, gzipLayer(tars.Claiming(1<<40))))
	h.push("library/deep", ociImage(v1.Config{}, slices.Repeat([]v1.Layer{good}, engine.MaxLayers+1)...))
	for reference, says := range map[string]string{
		"corrupt": "layer 2 of 2: what " + h.address + " sent does not match its digest", "liar": "do not match its digest", "huge": "limit of 64 GiB", "deep": "the limit is 200",
	} {
		h.refused(1, []string{"image", "pull", reference}, says)
		Equal(t, fmt.Sprint(h.storedLayers(), h.imageRows()), "0")
	}

	h.push("library/flaky", ociImage(v1.Config{}, broken))
	h.meddleWith(broken, func(out http.ResponseWriter, blob []byte) {
		out.Header().Set("Content-Length", fmt.Sprint(len(blob)))
		_, _ = out.Write(blob[:len(blob)/2])
		h.meddleWith(broken, nil)
	})
	h.lull("image", "pull", "flaky")
	Equal(t, h.fetchesOf(broken), 2)
}

func TestABombStopsBeforeTheDiskIsFull(t *testing.T) {
	needRoot(t)
	var w *world
	t.Cleanup(func() { _ = syscall.Unmount(w.home, syscall.MNT_DETACH) })
	w = emptyWorld(t)
	w.onHost(fmt.Sprintf("truncate -s 48M disk; mkfs.ext4 -q -m 0 -N 2000 disk; mkdir store; mount -o loop disk store; ln -s %s/builds store", template))
	w.onHost("truncate -s 1G holes; tar -cSf sparse.tar holes")
	h := newHub(w)
	var many, zeroes []tars.Entry
	for i := range 3000 {
		many = append(many, tars.File(fmt.Sprint(i), 0o644, ""))
	}
	for i := range 60 {
		zeroes = append(zeroes, tars.File(fmt.Sprint(i), 0o644, string(make([]byte, 1<<20))))
	}
	zeros := gzipLayer(tars.Of(zeroes...))
	h.push("library/many", ociImage(v1.Config{}, gzipLayer(tars.Of(many...))))
	h.push("library/zeros", ociImage(v1.Config{}, zeros))
	OK(t, os.WriteFile(filepath.Join(w.dir, "zeros.tgz"), Must(io.ReadAll(Must(zeros.Compressed()))), 0o644))
	for _, line := range []string{"pull many", "pull zeros", "import zeros.tgz --as zeros", "import sparse.tar --as sparse"} {
		h.refused(1, words("image "+line), "it would fill the store's disk", "lull image prune")
		Equal(t, h.onHost("ls store/gvisor/layers; [ $(df --output=used store | tail -1) -lt 2000 ]"), "")
	}
}

func TestPullsUseDockersLoginsAsTheyAreNow(t *testing.T) {
	h := newHub(imageWorld(t))
	h.env = append(h.env, "PATH="+h.dir+"/bin:"+os.Getenv("PATH"))
	h.push("private/app", ociImage(v1.Config{}, noteLayer("private")))
	h.push("library/public", ociImage(v1.Config{}, noteLayer("public")))
	pull := []string{"image", "pull", h.address + "/private/app"}
	configure := func(text string) {
		h.onHost("mkdir -p .docker; echo '" + strings.ReplaceAll(text, "HOST", h.address) + "' >.docker/config.json")
	}
	h.refused(1, pull, "has no login for it", "docker login "+h.address)
	configure(`{"auths": {"HOST": {"auth": "bWU6d3Jvbmc="}}}`)
	h.refused(1, pull, "config.json was sent")
	configure(`{"auths": {"http://HOST/v2/": {"auth": "bWU6d29yZA=="}}}`)
	h.lull(pull...)

	configure(`{"credsStore": "absent"}`)
	h.lull("image", "pull", "public")
	h.refused(1, pull, "docker-credential-absent is not on the host's PATH")
	configure(`{"credsStore": "absent", "credHelpers": {"HOST": "mine"}}`)
	h.onHost(`mkdir bin project; ln -s ../project/helper bin/docker-credential-mine
		printf '#!/bin/sh\necho $1 $(cat) >>"$HOME/asked"; echo %s' "'"'{"Username": "me", "Secret": "word"}'"'" >project/helper; chmod +x project/helper`)
	h.lull(pull...)
	h.lull(words("create a --image public --workspace project")...)
	h.refused(1, pull, "in a folder that a sandbox can write")
	Equal(t, h.onHost("cat asked"), "get "+h.address)
}

func TestPullsGoByTheHostsProxyAndAuthorities(t *testing.T) {
	h := newHub(imageWorld(t))
	h.push("private/app", ociImage(v1.Config{}, noteLayer("private")))
	certify := new(island).certify
	authority := certify(nil, "Test authority")
	secure := httptest.NewUnstartedServer(h.front)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certify(&authority, "images.corp.test")}}
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	// Only the proxy knows the registry's name.
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(out).Hijack()
		server := Must(net.Dial("tcp", secure.Listener.Addr().String()))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, conn); _ = server.Close() }()
		_, _ = io.Copy(conn, server)
		_ = conn.Close()
	}))
	defer proxy.Close()
	h.env = append(h.env, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=", "SSL_CERT_FILE="+h.dir+"/ca.pem", "DOCKER_CONFIG="+h.dir)
	h.onHost(`echo '{"auths": {"images.corp.test": {"auth": "bWU6d29yZA=="}}}' >config.json`)
	h.lull(words("config set network.docker_mirror images.corp.test/private/")...)
	h.refused(1, words("image pull images.corp.test/private/app"), "unknown authority")
	OK(t, os.WriteFile(h.dir+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Certificate[0]}), 0o644))
	h.lull(words("image pull images.corp.test/private/app")...)
	h.push("private/library/mirrored", ociImage(v1.Config{}, noteLayer("private")))
	h.lull(words("image pull mirrored")...)
}

func TestImportsOfEachKind(t *testing.T) {
	h := newHub(imageWorld(t))
	imageOf := func(text string) v1.Image { return ociImage(v1.Config{}, bareLayer(), noteLayer(text)) }
	tag := func(text string) name.Reference { return Must(name.NewTag(text)) }
	OK(t, tarball.WriteToFile(h.dir+"/saved.tar", tag("docker.io/library/saved:v1"), imageOf("saved")))
	OK(t, tarball.MultiRefWriteToFile(h.dir+"/two.tar", map[name.Reference]v1.Image{tag("one"): imageOf("one"), tag("two"): imageOf("two")}))
	OK(t, Must(layout.Write(h.dir+"/layout", empty.Index)).AppendImage(imageOf("layout"), layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": "latest"})))
	var root bytes.Buffer
	packer := gzip.NewWriter(&root)
	Must(packer.Write(tars.Of(tars.File("./note", 0o644, "root"), tars.File("./manifest.json", 0o644, `{"name": "a web app"}`))))
	OK(t, packer.Close())
	h.onHost("tar -C layout -czf layout.tgz .; head -c 3000 saved.tar >cut.tar; touch empty")

	Equal(t, decode[api.Image](h.world, words("image import saved.tar")...).Name, "saved:v1")
	h.refused(2, words("image import two.tar"), "2 images", "--as NAME")
	h.refused(2, words("image import layout.tgz"), "does not name its image")
	h.refused(2, words("image import saved.tar --as lab"), "built in")
	h.refused(2, words("image import layout --as x"), "is a folder")
	for file, says := range map[string]string{"cut.tar": "not a whole tar", "empty": "it is empty", "absent": "no such file"} {
		h.refused(1, words("image import --as x "+file), says)
	}
	h.lull(words("image import two.tar --as two")...)
	build := decode[api.Image](h.world, words("image import layout.tgz --as layout")...).Build
	Equal(t, decode[api.Image](h.world, words("image import layout.tgz --as layout")...).Build, build)
	Equal(t, h.pipe(&root, words("image import - --as root")...).code, 0)
	h.lull(words("image prune --all")...)
	for _, reference := range words("saved:v1 two layout root") {
		sandbox, _, _ := strings.Cut(reference, ":")
		h.lull("create", sandbox, "--image", reference)
		h.lull("cp", sandbox+":/note", "note")
		Equal(t, h.onHost("cat note"), sandbox)
	}
	Equal(t, h.storedLayers(), 5)

	// A stranger has an image of the same name.
	h.push("library/two", imageOf("stranger"))
	h.refused(1, words("image bake two --rebuild"), "no source to renew from")
	h.lull(words("rm two --force")...)
	h.lull(words("image rm two")...)
	h.lull(words("image prune --all")...)
	h.lull("host", "stop")
	h.refused(1, words("create two --image two"), "was removed", "lull image pull two")
	h.refused(1, words("image rm two"), "no image")
	h.lull(words("image pull two")...)
	h.lull(words("create two --image two")...)
	Equal(t, h.noteIn("two"), "stranger")
}

// debianLike has a shell from the lab image, and an apt-get that only notes what it was asked.
func debianLike(archive string) v1.Image {
	entries := []tars.Entry{
		tars.File("etc/apt/sources.list.d/debian.sources", 0o644, "Types: deb\nURIs: http://"+archive+"/debian\n"),
		tars.File("usr/bin/apt-get", 0o755, "#!/bin/sh\necho \"$@\" >>/asked; echo deb http://added.test x main >/etc/apt/sources.list\n"),
	}
	lab := Must(os.Open(Must(fixture.LabTar())))
	defer func() { _ = lab.Close() }()
	wanted, files := regexp.MustCompile(`^\./(bin|lib|lib64|usr/bin/(da)?sh|.*/libc\.so\.6|.*/ld-linux[^/]*)$`), tar.NewReader(lab)
	for header, err := files.Next(); err == nil; header, err = files.Next() {
		if wanted.MatchString(header.Name) {
			entries = append(entries, tars.Entry{Header: *header, Contents: string(Must(io.ReadAll(files)))})
		}
	}
	return ociImage(v1.Config{}, gzipLayer(tars.Of(entries...)))
}

func TestWithNoBootstrapperLabStandsOnDebiansImage(t *testing.T) {
	needRoot(t)
	h := newHub(imageWorld(t))
	h.env = append(h.env, "PATH="+t.TempDir())
	Contains(t, h.lull("doctor"), "made from Docker Hub's debian")
	h.refused(1, words("image bake lab"), `no image "debian:latest"`, "install mmdebstrap")

	h.push("library/debian", debianLike("archive.test"))
	OK(t, tarball.WriteToFile(h.dir+"/own.tar", Must(name.NewTag("debian")), debianLike("own.test")))
	h.lull(words("image import own.tar")...)
	h.push("other/debian", debianLike("pulled.test"))
	h.lull(words("image pull " + h.address + "/other/debian")...)
	h.lull(words("create a --start")...)
	h.lull(words("cp a:/asked asked")...)
	Contains(t, h.onHost("cat asked"), "update\ninstall -y --no-install-recommends bash python3 git")
	opened := func(sandbox string) string {
		return fmt.Sprint(regexp.MustCompile(`\w+\.test`).FindAllString(h.lull("net", "show", sandbox, "--json"), -1))
	}
	Contains(t, opened("a"), "archive.test", "added.test")
	h.lull(words("create imported --image debian")...)
	h.lull(words("create pulled --image " + h.address + "/other/debian")...)
	// The others get what lab names, and nothing that they name themselves.
	Equal(t, opened("imported")+opened("pulled"), opened("a")+opened("a"))
	Equal(t, strings.Contains(opened("a"), "own.test") || strings.Contains(opened("a"), "pulled.test"), false)

	Contains(t, h.try("image", "ls").stderr, "The build cache has 2 steps")
	Equal(t, decode[api.ImagesFreed](h.world, "image", "prune").Steps, 2)
	h.lull(words("reset a -y")...)
	h.lull(words("cp a:/asked asked")...)
}
