package manager

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"lull/api"
	"lull/internal/link"
	"lull/internal/roster"
)

// FileCall is a call on a sandbox's files, in flight. It ends with the context that it
// was opened under, and waits while the sandbox dozes.
type FileCall struct {
	ctx     context.Context
	sandbox string
	stream  *link.Stream
}

const maxPath = 4096

// Files starts a call, first waking or starting the sandbox.
func (m *Manager) Files(ctx context.Context, ref string, req link.Files, actor string) (*FileCall, error) {
	for _, path := range []string{string(req.Path), string(req.To), string(req.Top), req.User} {
		if len(path) >= maxPath || strings.ContainsRune(path, 0) {
			return nil, invalid("%.60q is too long, or holds a NUL byte", path).WithHint("give a path of under %d bytes", maxPath)
		}
	}
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	session, err := m.reach(ctx, s, needAwake(use{verb: "files", doing: "reach the files of"}, actor, true, nil))
	if err != nil {
		return nil, err
	}
	if req.Op != link.FileWatch {
		context.AfterFunc(ctx, m.keepAwake(s, "a call on its files"))
	}
	return openFiles(ctx, session, m.recordOf(s).Name, req), nil
}

func openFiles(ctx context.Context, session *link.Session, sandbox string, req link.Files) *FileCall {
	c := &FileCall{ctx: ctx, sandbox: sandbox, stream: openCall(ctx, session, link.Request{Files: &req})}
	context.AfterFunc(ctx, c.stream.Close)
	return c
}

// Finish sends input, if there is any, and returns the guest's reply. That may come
// before input has all been read, which then stops when its Read returns.
func (c *FileCall) Finish(input io.Reader) (link.Reply, error) {
	defer c.stream.Close()
	unread := make(chan error, 1)
	if input != nil {
		go func() {
			if _, err := io.CopyBuffer(c.stream.Writer(link.KindStdin), input, make([]byte, link.BulkSize)); err == nil {
				_ = c.stream.Send(link.KindStdinEnd, nil)
			} else if !c.stream.Abandoned() {
				// The guest sees input that was cut short, and keeps what it had.
				unread <- err
				c.stream.Close()
			}
		}()
	}
	m, err := c.stream.Recv()
	if errors.Is(err, io.ErrClosedPipe) && len(unread) > 0 {
		err = invalid("the data was cut short: %v", <-unread).WithHint("send it again")
	}
	if err != nil {
		return link.Reply{}, c.explain(err)
	}
	reply, err := link.ParseReply(m)
	return reply, c.explain(err)
}

// Output waits for the guest to accept the call, and returns its data.
func (c *FileCall) Output() (io.Reader, error) {
	ended := func(m link.Message) error {
		_, err := link.ParseReply(m)
		return err
	}
	c.stream.Widen()
	m, err := c.stream.Recv()
	if err != nil {
		return nil, c.explain(err)
	} else if m.Kind != link.KindBegun {
		return nil, cmp.Or(c.explain(ended(m)), errors.New("the guest sent no data"))
	}
	return explained{c, c.stream.Reader(link.KindStdout, ended)}, nil
}

type explained struct {
	call *FileCall
	data io.Reader
}

func (e explained) Read(p []byte) (int, error) {
	n, err := e.data.Read(p)
	return n, e.call.explain(err)
}

var fileCodes = map[syscall.Errno]api.Code{
	syscall.ENOENT: api.CodeNotFound, syscall.EEXIST: api.CodeExists, syscall.ENOSPC: api.CodeNoSpace, syscall.EDQUOT: api.CodeNoSpace,
}

func (c *FileCall) explain(err error) error {
	refusal, refused := errors.AsType[link.RefusedError](err)
	switch {
	case api.IsCode(err, api.CodeHostGone):
		return api.Errorf(api.CodeHostGone, "the host stopped before the work on %s's files was done", c.sandbox).WithHint("run the command again")
	case err != nil && !errors.Is(err, io.EOF) && c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case !refused:
		return err
	}
	failure := api.Errorf(api.CodeRefused, "in %s: %s", c.sandbox, refusal).WithHint("lull files %s", c.sandbox)
	if code, ok := fileCodes[refusal.Errno]; ok {
		failure.Code = code
	}
	if failure.Code == api.CodeNoSpace {
		failure.Hint = noSpaceHint
	} else if refusal.Errno == syscall.EACCES {
		// Only the shared folder refuses root.
		failure.Hint = "lull console " + c.sandbox
	}
	return failure
}

// EachLine decodes the JSON lines of a call's output.
func EachLine[T any](output io.Reader, each func(T) error) error {
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		var v T
		if err := json.Unmarshal(lines.Bytes(), &v); err != nil {
			return errors.Join(lines.Err(), err)
		}
		if err := each(v); err != nil {
			return err
		}
	}
	return lines.Err()
}

// DescribeFile turns a guest's entry into the API's.
func DescribeFile(e link.Entry) api.File {
	kind, ok := map[uint32]api.FileType{syscall.S_IFREG: api.TypeFile, syscall.S_IFDIR: api.TypeDir, syscall.S_IFLNK: api.TypeSymlink}[e.Mode&syscall.S_IFMT]
	if !ok {
		kind = api.TypeOther
	}
	return api.File{
		Name: e.Name, Type: kind, Size: e.Size, Mode: fmt.Sprintf("%04o", e.Mode&0o7777), UID: e.UID, GID: e.GID,
		ModifiedAt: roster.GuestTime(e.Modified), Target: e.Target,
	}
}
