package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"lull/api"
	"lull/internal/link"
	"lull/internal/manager"
)

// AtPath is the part of a request that picks a file.
type AtPath struct {
	Named
	Path string `query:"path" doc:"Absolute, or under /workspace."`
}

// Making is the part of a request that says what new files are like.
type Making struct {
	User string `query:"user" doc:"USER[:GROUP], who is to own what is made. By default root, or the owner of a file that is replaced."`
}

// WithMode is the part of a request that gives a mode.
type WithMode struct {
	Mode string `query:"mode" pattern:"^[0-7]{3,4}$" patternDescription:"a mode in octal, such as 644"`
}

func (m WithMode) bits() *uint32 {
	bits, err := strconv.ParseUint(m.Mode, 8, 32)
	if err != nil {
		return nil
	}
	return new(uint32(bits))
}

// Upload gives a call its body as a stream.
type Upload struct{ body io.Reader }

// Resolve implements huma.Resolver.
func (u *Upload) Resolve(ctx huma.Context) []error {
	u.body = ctx.BodyReader()
	return nil
}

const (
	octets  = "application/octet-stream"
	tarType = "application/x-tar"
)

func uploading(op huma.Operation, mediaType string) huma.Operation {
	op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}}
	return op
}

func (s *server) finish(ctx context.Context, at AtPath, req link.Files, input io.Reader) (link.Reply, error) {
	req.Path = []byte(at.Path)
	call, err := s.manager.Files(ctx, at.Name, req, actorOf(ctx))
	if err != nil {
		return link.Reply{}, err
	}
	return call.Finish(input)
}

var errNoAnswer = errors.New("the guest's answer was empty")

func (s *server) describing(ctx context.Context, at AtPath, req link.Files, input io.Reader) (api.File, error) {
	reply, err := s.finish(ctx, at, req, input)
	if err != nil {
		return api.File{}, err
	} else if reply.Entry == nil {
		return api.File{}, errNoAnswer
	}
	return manager.DescribeFile(*reply.Entry), nil
}

// reading opens a call whose output send turns into the answer.
func (s *server) reading(ctx context.Context, at AtPath, req link.Files, send func(io.Writer, io.Reader) error) (func(io.Writer) error, error) {
	req.Path = []byte(at.Path)
	call, err := s.manager.Files(ctx, at.Name, req, actorOf(ctx))
	if err != nil {
		return nil, err
	}
	output, err := call.Output()
	return func(w io.Writer) error { return send(w, output) }, err
}

func sendBytes(w io.Writer, output io.Reader) error {
	_, err := io.CopyBuffer(w, output, make([]byte, link.BulkSize))
	return err
}

func sendList(w io.Writer, output io.Reader) error {
	buffered, separator := bufio.NewWriterSize(w, link.MaxMessage), ""
	_ = buffered.WriteByte('[')
	err := manager.EachLine(output, func(entry link.Entry) error {
		_, _ = buffered.WriteString(separator)
		separator = ","
		return json.NewEncoder(buffered).Encode(manager.DescribeFile(entry))
	})
	if err != nil {
		return err
	}
	_, _ = buffered.WriteString("]\n")
	return buffered.Flush()
}

func sendChanges(w io.Writer, output io.Reader) error {
	return manager.EachLine(output, func(change link.Change) error { return sendEvent(w, api.FileChange(change)) })
}

func (s *server) routeFiles() {
	const files = "/sandboxes/{name}/files"
	binary := &huma.Schema{Type: huma.TypeString, Format: "binary"}
	stream(s, call("list-files", http.MethodGet, files, "List a folder, by name"), "application/json", schemaOf[[]api.File](s), func(ctx context.Context, in *AtPath) (func(io.Writer) error, error) {
		return s.reading(ctx, *in, link.Files{Op: link.FileList}, sendList)
	})
	route(s, call("stat-file", http.MethodGet, files+"/stat", "Describe a file, folder or link"), func(ctx context.Context, in *struct {
		AtPath
		Follow bool `query:"follow" doc:"Describe what a link leads to."`
	}) (api.File, error) {
		return s.describing(ctx, in.AtPath, link.Files{Op: link.FileStat, Follow: in.Follow}, nil)
	})
	stream(s, call("read-file", http.MethodGet, files+"/content", "Read a file"), octets, binary, func(ctx context.Context, in *struct {
		AtPath
		Offset int64 `query:"offset" minimum:"0"`
		Length int64 `query:"length" minimum:"0" doc:"By default, to the end."`
	}) (func(io.Writer) error, error) {
		return s.reading(ctx, in.AtPath, link.Files{Op: link.FileRead, Offset: in.Offset, Length: in.Length}, sendBytes)
	})
	route(s, uploading(call("write-file", http.MethodPut, files+"/content", "Make or replace a file, whole or not at all, and the folders above it"), octets), func(ctx context.Context, in *struct {
		AtPath
		Making
		WithMode
		Upload
	}) (api.File, error) {
		return s.describing(ctx, in.AtPath, link.Files{Op: link.FileWrite, User: in.User, Mode: in.bits()}, in.body)
	})
	route(s, call("make-folder", http.MethodPost, files+"/mkdir", "Make a folder and those above it, if they are missing"), func(ctx context.Context, in *struct {
		AtPath
		Making
		WithMode
	}) (api.File, error) {
		return s.describing(ctx, in.AtPath, link.Files{Op: link.FileMkdir, User: in.User, Mode: in.bits(), Follow: true}, nil)
	})
	route(s, call("move-file", http.MethodPost, files+"/move", "Rename a file or folder"), func(ctx context.Context, in *struct {
		Named
		Body api.MoveRequest
	}) (api.File, error) {
		return s.describing(ctx, AtPath{in.Named, in.Body.From}, link.Files{Op: link.FileMove, To: []byte(in.Body.To)}, nil)
	})
	route(s, call("remove-file", http.MethodDelete, files, "Remove a file, a link or an empty folder"), func(ctx context.Context, in *struct {
		AtPath
		Recursive bool `query:"recursive" doc:"Remove a folder with all that it holds."`
	}) (struct{}, error) {
		_, err := s.finish(ctx, in.AtPath, link.Files{Op: link.FileRemove, Recursive: in.Recursive}, nil)
		return struct{}{}, err
	})
	stream(s, call("watch-files", http.MethodGet, files+"/watch", "Follow the changes to a file or in a folder, as server-sent events"), eventStream, schemaOf[api.FileChange](s), func(ctx context.Context, in *struct {
		AtPath
		Recursive bool `query:"recursive"`
	}) (func(io.Writer) error, error) {
		return s.reading(ctx, in.AtPath, link.Files{Op: link.FileWatch, Recursive: in.Recursive}, sendChanges)
	})
	stream(s, call("read-archive", http.MethodGet, files+"/archive", "Read a file or folder as a tar"), tarType, binary, func(ctx context.Context, in *struct {
		AtPath
		Follow bool `query:"follow" doc:"If the path is a link, read what it leads to."`
	}) (func(io.Writer) error, error) {
		return s.reading(ctx, in.AtPath, link.Files{Op: link.FilePack, Follow: in.Follow}, sendBytes)
	})
	route(s, uploading(call("write-archive", http.MethodPut, files+"/archive", "Extract a tar into a folder"), tarType), func(ctx context.Context, in *struct {
		AtPath
		Making
		Upload
		Top string `query:"top" doc:"The name of the tar's one tree, or a dot. That is then placed at the path as cp would place it."`
	}) (api.Copied, error) {
		reply, err := s.finish(ctx, in.AtPath, link.Files{Op: link.FileUnpack, User: in.User, Top: []byte(in.Top)}, in.body)
		if err != nil || reply.Tally == nil {
			return api.Copied{}, cmp.Or(err, errNoAnswer)
		}
		return api.Copied(*reply.Tally), nil
	})
}
