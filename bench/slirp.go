package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"

	"lull/internal/ether"
)

// slirpHost is the host's loopback, from behind slirp4netns.
const slirpHost = "10.0.2.2"

// background is the processes that a part of the benchmark has started.
type background []*exec.Cmd

// start returns the first line that the program prints.
func (b *background) start(cmd *exec.Cmd) (string, error) {
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	*b = append(*b, cmd)
	line, _, err := bufio.NewReader(output).ReadLine()
	return string(line), err
}

func (b *background) stop() {
	for _, cmd := range *b {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
}

// slirp makes a network namespace behind slirp4netns, at Lull's MTU, and returns its path and
// an address of the host that leads to guestPort in it.
func (b *background) slirp(socket string) (namespace, inbound string, err error) {
	holder := exec.Command("sh", "-c", "echo; exec sleep infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if _, err := b.start(holder); err != nil {
		return "", "", err
	}
	ready, tell, err := os.Pipe()
	if err != nil {
		return "", "", err
	}
	defer func() { _ = ready.Close() }()
	cmd := exec.Command("slirp4netns", "--configure", fmt.Sprint("--mtu=", ether.MTU), "--ready-fd=3", "--api-socket="+socket, fmt.Sprint(holder.Process.Pid), "tap0")
	cmd.ExtraFiles = []*os.File{tell}
	if err = errors.Join(cmd.Start(), tell.Close()); err != nil {
		return "", "", err
	}
	*b = append(*b, cmd)
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return "", "", fmt.Errorf("slirp4netns did not start: %w", err)
	}
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", "", err
	}
	_ = free.Close()
	return fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid), free.Addr().String(), forward(socket, free.Addr().(*net.TCPAddr).Port)
}

func forward(socket string, hostPort int) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	arguments := map[string]any{"proto": "tcp", "host_addr": "127.0.0.1", "host_port": hostPort, "guest_port": guestPort}
	if err := errors.Join(json.NewEncoder(conn).Encode(map[string]any{"execute": "add_hostfwd", "arguments": arguments}), conn.CloseWrite()); err != nil {
		return err
	}
	text, err := io.ReadAll(conn)
	var answer struct{ Return any }
	if json.Unmarshal(text, &answer) != nil || answer.Return == nil {
		return errors.Join(fmt.Errorf("slirp4netns answered %q", text), err)
	}
	return nil
}
