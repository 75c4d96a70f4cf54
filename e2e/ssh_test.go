package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"lull/api"
	"lull/client"
	. "lull/internal/testkit"
)

// sshWorld has a running sandbox a, with a user dev, and the file config from ssh-config.
// Its store has a path that OpenSSH and a shell could each misread.
func sshWorld(t *testing.T) *world {
	needPrograms(t, "ssh", "scp", "sftp", "ssh-agent", "ssh-add", "ssh-keygen")
	w := emptyWorld(t)
	w.home = filepath.Join(w.dir, `it's "100%h" #of $a \store`)
	w.env = append(w.env, "LULL_HOME="+w.home, "SSH_AUTH_SOCK="+filepath.Join(w.dir, "agent"))
	w.api = client.New(client.Options{Home: w.home, Program: program})
	w.copyTemplate()
	OK(t, os.WriteFile(filepath.Join(w.dir, "config"), []byte(w.lull("ssh-config")), 0o600))
	w.lull("create", "a", "--env", "COLOUR=teal")
	w.sh("a", "useradd --create-home --shell /bin/sh dev")
	return w
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := exec.LookPath(name)
		Need(t, err == nil, name)
	}
}

// openSSH returns a script in which OpenSSH's programs know nothing but the world's config and agent.
func (w *world) openSSH(script string) *exec.Cmd {
	const prelude = `ssh() { command ssh -F config "$@"; }; scp() { command scp -F config "$@"; }; sftp() { command sftp -F config "$@"; }; `
	cmd := exec.CommandContext(w.ctx, "bash", "-ec", prelude+script)
	cmd.Dir, cmd.Env = w.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "SSH_AUTH_SOCK=" + filepath.Join(w.dir, "agent")}
	return cmd
}

func (w *world) trySSH(script string) result {
	var stdout, stderr bytes.Buffer
	cmd := w.openSSH(script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run()
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ssh runs a script that must succeed with no warning, and returns its output, trimmed.
func (w *world) ssh(script string) string {
	w.Helper()
	r := w.trySSH(script)
	if r.code != 0 || r.stderr != "" {
		w.Fatalf("%s: exit code %d: %s%.2000s", script, r.code, r.stderr, r.stdout)
	}
	return strings.TrimSpace(r.stdout)
}

// dialogue is a program or a connection that the test talks to by lines.
type dialogue struct {
	*world
	to   io.WriteCloser
	from *bufio.Reader
	cmd  *exec.Cmd // nil for a connection
}

// talkTo starts a program, whose errors are read with its output.
func (w *world) talkTo(cmd *exec.Cmd) dialogue {
	d := dialogue{w, Must(cmd.StdinPipe()), bufio.NewReader(Must(cmd.StdoutPipe())), cmd}
	cmd.Stderr = cmd.Stdout
	OK(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return d
}

func (d dialogue) say(line string) { Must(io.WriteString(d.to, line+"\n")) }

func (d dialogue) hear() string {
	d.Helper()
	line, err := d.from.ReadString('\n')
	OK(d, err)
	return strings.TrimSpace(line)
}

func (d dialogue) echoes(line string) {
	d.Helper()
	d.say(line)
	Equal(d, d.hear(), line)
}

// lendProgram puts one of the host's programs on the guest's PATH, with its own libraries.
func (w *world) lendProgram(sandbox, name string) {
	w.onHost(fmt.Sprintf(`p=$(command -v %[1]s); mkdir -p lent/lib lent/bin; cp -L $p $(ldd $p | grep -o '/[^ ]*') lent/lib
		printf '#!/bin/sh\nexec /usr/local/lib/ld-linux* --library-path /usr/local/lib /usr/local/lib/%[1]s "$@"\n' > lent/bin/%[1]s; chmod +x lent/bin/%[1]s`, name))
	w.lull("cp", "lent/.", sandbox+":/usr/local")
}

// startAgent runs an agent at the world's SSH_AUTH_SOCK that holds the key "mine".
func (w *world) startAgent() {
	w.talkTo(w.openSSH("exec ssh-agent -D -a $SSH_AUTH_SOCK")).hear()
	w.ssh("ssh-keygen -q -t ed25519 -N '' -C mine -f mine; ssh-keygen -q -t ed25519 -N '' -f other; ssh-add -q mine")
	w.lendProgram("a", "ssh-add")
	w.lull("cp", "other", "a:/root/other")
}

// usesAgent lists the keys, signs with them, and prints the name of the first.
const usesAgent = `ssh-add -L > ~/key.pub && ssh-add -T ~/key.pub && cut -d" " -f3 ~/key.pub`

// changesAgent tries to add a key, remove one, remove all and lock the agent. It needs usesAgent's file.
const changesAgent = `for change in ~/other "-d /root/key.pub" -D -x; do ` +
	`SSH_ASKPASS=/bin/pwd SSH_ASKPASS_REQUIRE=force ssh-add $change 2>&1 | grep -Eo 'agent refused|Failed to remove all'; done | xargs`

const refusesChanges = "agent refused agent refused Failed to remove all agent refused"

func TestSSHCommands(t *testing.T) {
	w := sshWorld(t)
	Equal(t, w.ssh(`ssh a.lull 'echo $USER $PWD $0 $COLOUR'`), "root /root /bin/bash teal")
	Equal(t, w.ssh(`ssh -o SetEnv=SENT=yes dev@a.lull 'echo $(id -un) $PWD $SHELL $SENT'`), "dev /home/dev /bin/sh yes")
	Equal(t, w.trySSH(`printf 'a\0\377' | ssh a.lull 'cat; echo oops >&2; exit 7'`), result{"a\x00\xff", "oops\n", 7})
	Equal(t, w.ssh(`echo 'shopt -q login_shell && echo login' | ssh -T a.lull`), "login")
	Equal(t, w.ssh(`ssh a.lull 'yes; echo $? > ended' | head -1; ssh a.lull cat ended`), "y\n141")
	Equal(t, w.try("ssh", "a", "--user", "dev", "--", "whoami; kill -TERM $$"), result{"dev\n", "", 143})

	// As under sshd, a command with no terminal outlives its client, and finds its pipes closed.
	left := w.talkTo(w.command("ssh", "a", "--", "echo started; cat; yes; echo $? > left"))
	Equal(t, left.hear(), "started")
	OK(t, left.cmd.Process.Kill())
	w.eventually("the command runs on", func() bool { return w.sh("a", "cat /root/left || true") == "141" })

	// The one block serves later sandboxes and later hosts, which have the same key.
	key := Must(os.ReadFile(filepath.Join(w.home, "ssh_known_hosts")))
	w.lull("create", "later")
	w.lull("host", "stop")
	Equal(t, w.ssh("ssh later.lull hostname; ssh a.lull hostname"), "later\na")
	w.is("a", api.Running, "user_ssh")
	Equal(t, string(Must(os.ReadFile(filepath.Join(w.home, "ssh_known_hosts")))), string(key))
	OK(t, os.WriteFile(filepath.Join(w.home, "ssh_host_key"), []byte("damaged"), 0o600))
	OK(t, os.WriteFile(filepath.Join(w.dir, "config"), []byte(w.lull("ssh-config", "a")), 0o600))
	Equal(t, w.ssh("ssh a.lull hostname"), "a")

	w.refused(255, words("ssh none"), `no sandbox "none"`)
	w.refused(255, words("ssh a --user nobody-here"), `no user "nobody-here"`)
	w.refused(2, words("ssh-config Not/AName"), "not a sandbox's name")
	w.lull("rm", "--force", "a")
	Contains(t, w.trySSH("ssh a.lull true").stderr, "lull: cannot connect to a: it is deleted")
	w.env = append(w.env, "PATH=/nonexistent")
	w.refused(255, words("ssh later"), "openssh-client")
}

func TestSSHCopies(t *testing.T) {
	needPrograms(t, "rsync")
	w := sshWorld(t)
	w.ssh(`mkdir -p tree/deep; head -c 5000000 /dev/urandom > tree/deep/large; echo hi > 'tree/a b'; chmod 750 'tree/a b'; touch -d @1000000 'tree/a b'
		scp -rp tree dev@a.lull:; scp -r dev@a.lull:tree back; diff -r tree back`)
	Equal(t, w.sh("a", "stat -c '%U %a %Y' '/home/dev/tree/a b'"), "dev 750 1000000")
	Contains(t, w.trySSH("scp config dev@a.lull:/etc/").stderr, "Permission denied")
	Contains(t, w.ssh(`printf '%s\n' pwd 'mkdir d' 'put config d/one' 'rename d/one d/two' 'ln -s two d/link' 'ls -l d' 'get d/link got' | sftp -b - a.lull; cmp config got`),
		"directory: /root", " two", " link")
	w.lendProgram("a", "rsync")
	w.ssh(`rsync -a -e 'ssh -F config' tree/ a.lull:/workspace/synced; rsync -a -e 'ssh -F config' a.lull:/workspace/synced/ again; diff -r tree again`)
}

func TestSSHTerminal(t *testing.T) {
	w := sshWorld(t)
	w.env = append(w.env, "TERM=vt220")
	term := w.onTerminal("ssh", "a")
	term.expect("root@a:~#")
	term.press("echo $TERM $(stty size)\r")
	term.expect("vt220 31 101")
	term.press(`trap 'stty size; kill $!' WINCH; sleep 60 & echo wait''ing; wait` + "\r")
	term.expect("waiting")
	term.resize(90, 20)
	term.expect("20 90")
	for _, verb := range []api.Verb{api.Pause, api.Sleep, api.Hibernate} {
		w.do("a", verb)
		term.press("echo after-$((1+1))-" + string(verb) + "\r")
		term.expect("after-2-" + string(verb))
	}
	const prying = `printf '\033]52;c;?\a\033]52;c;aGk=\a%s\n' do''ne`
	term.press(prying + "\r")
	term.shows("copied 2 B")
	term.shows("done")
	term.press("exit 3\r")
	Equal(t, term.exitCode(), 3)
	noTTY := w.onTerminal("ssh", "a", "--", prying)
	Equal(t, noTTY.exitCode(), 0)
	for _, seen := range []string{term.all, noTTY.all} {
		Equal(t, strings.Contains(seen, "\x1b]52;c;?"), false)
		Contains(t, seen, "\x1b]52;c;aGk=\a")
	}
}

func TestSSHThroughDozes(t *testing.T) {
	w := sshWorld(t)
	cat := w.talkTo(w.command("ssh", "a", "--", "cat"))
	cat.echoes("first")
	client := w.sshClient("a")
	for _, verb := range []api.Verb{api.Pause, api.Sleep, api.Hibernate} {
		w.do("a", verb)
		before := w.inspect("a")
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		OK(t, err)
		// This queues behind any wake that the keep-alive asked for.
		w.do("a", verb)
		Equal(t, w.inspect("a").ChangedAt, before.ChangedAt)
		cat.echoes(string(verb))
		w.lull("wait", "a", "--state", "running")
		w.is("a", api.Running, "user_input")
	}
	w.do("a", api.Hibernate)
	Equal(t, string(Must(Must(client.NewSession()).Output("echo woken"))), "woken\n")
	w.lull("host", "stop")
	Contains(t, cat.hear(), "the host stopped")

	client = w.sshClient("a")
	w.do("a", api.Stop)
	_ = client.Wait()
	w.is("a", api.Stopped, "user_stop")
}

// echoServers answer on a port and on a socket, and say "bye" once their input has ended.
const echoServers = `
import os, socket, threading
def serve(c):
    while data := c.recv(65536): c.sendall(data)
    c.sendall(b"bye\n"); c.close()
def accept(s):
    while True: threading.Thread(target=serve, args=[s.accept()[0]]).start()
servers = socket.create_server(("::1", 7000), family=socket.AF_INET6), socket.create_server("/tmp/echo", family=socket.AF_UNIX)
if os.fork(): os._exit(0)
for s in servers: threading.Thread(target=accept, args=[s]).start()`

func TestSSHForwards(t *testing.T) {
	w := sshWorld(t)
	w.lull("exec", "a", "--", "python3", "-c", echoServers)
	Equal(t, w.ssh("echo hello | ssh -W localhost:7000 a.lull"), "hello\nbye")
	Contains(t, w.trySSH("ssh -W localhost:9 a.lull").stderr, "connection refused")

	outside, unused := Must(net.Listen("tcp", "127.0.0.1:0")), Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = outside.Close() }()
	go func() {
		for conn, err := outside.Accept(); err == nil; conn, err = outside.Accept() {
			go func() {
				asked, _ := io.ReadAll(conn)
				_, _ = conn.Write(bytes.ToUpper(asked))
				_ = conn.Close()
			}()
		}
	}()
	socks, out := unused.Addr().String(), outside.Addr().String()
	OK(t, unused.Close())
	forwards := w.talkTo(w.command("ssh", "a", "-L", w.dir+"/port:localhost:7000", "-L", w.dir+"/socket:/tmp/echo", "-D", socks,
		"-R", "0.0.0.0:7100:"+out, "-R", "/tmp/out:"+out, "-R", "0:"+out, "--", "cat"))
	chosen := regexp.MustCompile(`Allocated port (\d+)`).FindStringSubmatch(forwards.hear())[1]
	forwards.echoes("ready")
	connect := func(network, addr string) dialogue {
		conn := Must(net.Dial(network, addr))
		t.Cleanup(func() { _ = conn.Close() })
		return dialogue{w, conn, bufio.NewReader(conn), nil}
	}
	connect("unix", w.dir+"/socket").echoes("to a socket")
	proxied := connect("tcp", socks)
	Must(io.WriteString(proxied.to, "\x04\x01\x1b\x58\x00\x00\x00\x01\x00a\x00")) // SOCKS 4a, to a:7000
	Must(proxied.from.Discard(8))
	proxied.echoes("by name")

	local := connect("unix", w.dir+"/port")
	local.echoes("to a port")
	w.do("a", api.Hibernate)
	local.echoes("traffic wakes it")
	w.do("a", api.Pause)
	local.say("but waits out a pause")
	Equal(t, w.try("wait", "a", "--state", "running", "--timeout", "300ms").code, 1)
	w.do("a", api.Resume)
	Equal(t, local.hear(), "but waits out a pause")
	w.is("a", api.Running, "user_resume")

	Equal(t, w.lull("exec", "a", "--", "python3", "-c", `
import socket
unix = socket.socket(socket.AF_UNIX); unix.connect("/tmp/out")
for c in unix, *map(socket.create_connection, [("127.0.0.1", 7100), ("::1", 7100), ("localhost", `+chosen+`)]):
    c.send(b"out"); c.shutdown(socket.SHUT_WR); print(c.makefile().read(), end=" ")`), "OUT OUT OUT OUT")
	Equal(t, w.sh("a", "(: </dev/tcp/127.0.0.2/7100) 2>/dev/null || echo refused"), "refused")
	Contains(t, w.trySSH("ssh -o ExitOnForwardFailure=yes -NR 7100:"+out+" a.lull").stderr, "forwarding failed")
}

// sshClient is for what OpenSSH has no way to send.
func (w *world) sshClient(name string) *ssh.Client {
	ours, theirs := net.Pipe()
	conn := Must(w.api.SSH(w.ctx, name, api.SSHOptions{}))
	go func() { _, _ = io.Copy(conn, theirs); _ = conn.Close() }()
	go func() { _, _ = io.Copy(theirs, conn); _ = theirs.Close() }()
	_, _, key, _, _, err := ssh.ParseKnownHosts(Must(os.ReadFile(filepath.Join(w.home, "ssh_known_hosts"))))
	OK(w, err)
	c, channels, requests, err := ssh.NewClientConn(ours, name, &ssh.ClientConfig{User: "root", HostKeyCallback: ssh.FixedHostKey(key)})
	OK(w, err)
	w.Cleanup(func() { _ = c.Close() })
	return ssh.NewClient(c, channels, requests)
}

func TestSSHSignalsModesAndLimits(t *testing.T) {
	w := sshWorld(t)
	client := w.sshClient("a")
	session := Must(client.NewSession())
	OK(t, session.Start("exec sleep 60"))
	OK(t, session.Signal(ssh.SIGUSR1))
	exit, _ := errors.AsType[*ssh.ExitError](session.Wait())
	Equal(t, exit.Signal(), "USR1")

	session = Must(client.NewSession())
	OK(t, session.RequestPty("xterm", 0, 0, ssh.TerminalModes{ssh.ECHO: 0, ssh.VERASE: 8, ssh.VSUSP: 255, ssh.IUTF8: 1}))
	Contains(t, string(Must(session.Output("stty -a"))), " -echo ", "erase = ^H", "susp = <undef>", " iutf8", "rows 24; columns 80")
	Equal(t, Must(client.NewSession()).RequestSubsystem("other") != nil, true)

	count := func(open func() error) (n int) {
		for ; n < 1000 && open() == nil; n++ {
		}
		return n
	}
	client = w.sshClient("a")
	Equal(t, count(func() error { _, err := client.NewSession(); return err }), 256)
	first := Must(client.Listen("unix", "/tmp/first"))
	Equal(t, count(func() error { _, err := client.Listen("tcp", "127.0.0.1:0"); return err }), 63)
	OK(t, first.Close())
	Must(client.Listen("unix", "/tmp/second"))
	w.eventually("a cancelled forward's socket goes", func() bool { return w.sh("a", "ls /tmp") == "second" })
	OK(t, client.Close())
	w.eventually("a connection's sockets go", func() bool { return w.sh("a", "ls /tmp") == "" })
}

func TestSSHForwardsTheClientsAgent(t *testing.T) {
	w := sshWorld(t)
	w.startAgent()
	w.ssh(`printf '\nHost *\n  ForwardAgent yes\n' >> config`)
	Equal(t, w.ssh(`ssh a.lull 'echo none $SSH_AUTH_SOCK'`), "none")
	Equal(t, w.ssh("ssh -A dev@a.lull '"+usesAgent+"'"), "mine")
	Equal(t, w.lull("ssh", "a", "-A", "--", usesAgent+"; stat -c %a $SSH_AUTH_SOCK; "+changesAgent), "mine\n600\n"+refusesChanges)
	Equal(t, w.ssh("ssh-add -L | cut -d' ' -f3"), "mine")
}

func TestSandboxBorrowsTheHostsAgent(t *testing.T) {
	w := sshWorld(t)
	Contains(t, w.try("set", "a", "--ssh-agent").stderr, "the host has no SSH agent", "\nnext: ")
	Contains(t, w.try("create", "b", "--ssh-agent", "--", "sh", "-c", "test -S $SSH_AUTH_SOCK -a -n \"$SSH_AUTH_SOCK\"").stderr, "the host has no SSH agent")
	w.lull("start", "b")
	w.lull("wait", "b", "--state", "completed")
	w.startAgent()
	Equal(t, w.inspect("a").SSHAgent && w.inspect("a").SSHAgentNote == "", true)
	works := func() {
		t.Helper()
		Equal(t, w.lull("exec", "a", "--user", "dev", "--", "sh", "-c", usesAgent), "mine")
	}
	works()
	Equal(t, w.ssh("ssh a.lull '"+usesAgent+"'"), "mine")
	Equal(t, w.sh("a", changesAgent), refusesChanges)
	Equal(t, w.ssh("ssh-add -L | cut -d' ' -f3"), "mine")
	w.do("a", api.Hibernate)
	works()
	w.lull("host", "stop")
	works()
	w.kill(w.host().PID)
	works()
	w.do("a", api.Restart)
	works()

	// One more connection than the limit waits, and is served when another ends.
	holder := w.talkTo(w.command("exec", "-i", "a", "--", "python3", "-uc", `
import os, select, socket
def ask():
    c = socket.socket(socket.AF_UNIX); c.connect(os.environ["SSH_AUTH_SOCK"]); c.send(b"\0\0\0\1\x0b"); return c
held = [ask() for _ in range(33)]
print(all(b"mine" in c.recv(999) for c in held[:32]), select.select(held[32:], [], [], 0.2)[0])
held.pop(0).close()
print(b"mine" in held[-1].recv(999))
print({c.recv(1) for c in held})`))
	Equal(t, holder.hear()+" "+holder.hear(), "True [] True")
	Equal(t, w.lull("set", "a", "--ssh-agent=false"), "ssh agent off: applies now")
	Equal(t, holder.hear(), "{b''}")
	Equal(t, w.sh("a", "echo none $SSH_AUTH_SOCK $(ls /dev | grep agent)"), "none")

	w.do("a", api.Pause)
	Equal(t, w.try("set", "a", "--ssh-agent=true"), result{stdout: "ssh agent on: applies now\n"})
	w.is("a", api.Paused, "user_pause")
	works()
}
