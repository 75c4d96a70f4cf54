package link

import (
	"cmp"
	"errors"
	"io"
)

// FileOp names a call on the guest's files.
type FileOp string

// The calls. Those that send data send KindBegun and then KindStdout; those that
// take data take KindStdin up to a KindStdinEnd.
const (
	FileStat   FileOp = "stat"   // replies with an Entry
	FileList   FileOp = "list"   // sends a JSON line for each Entry, sorted by name
	FileRead   FileOp = "read"   // sends the contents
	FileWrite  FileOp = "write"  // takes the contents, and replies with an Entry
	FileMkdir  FileOp = "mkdir"  // replies with an Entry
	FileMove   FileOp = "move"   // replies with an Entry
	FileRemove FileOp = "remove" // replies with nothing
	FileWatch  FileOp = "watch"  // sends a JSON line for each Change
	FilePack   FileOp = "pack"   // sends a tar
	FileUnpack FileOp = "unpack" // takes a tar, and replies with a Tally
)

// Files is one call on the guest's files. A relative path is under /workspace.
type Files struct {
	Op   FileOp `json:"op"`
	Path []byte `json:"path"`
	To   []byte `json:"to,omitempty"` // for a move
	// User owns what the call makes.
	User string `json:"user,omitempty"`
	// Mode is for what a write or a mkdir makes.
	Mode *uint32 `json:"mode,omitempty"`
	// Offset and Length pick a part to read. No Length means the rest.
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
	// Recursive is for a remove or a watch.
	Recursive bool `json:"recursive,omitempty"`
	// Follow is for a stat or a pack whose Path is a link.
	Follow bool `json:"follow,omitempty"`
	// Top has an unpack place the tar's one tree of that name as cp would. Without
	// it, Path is a folder to extract into.
	Top []byte `json:"top,omitempty"`
	// ForImage is for a step of a build. A pack of / leaves out what is no part of an image. An unpack
	// keeps the tar's owners unless there is a User, and merges as tree.Options.Merge says.
	ForImage bool `json:"for_image,omitempty"`
}

// Entry describes a file.
type Entry struct {
	Name     string `json:"name"`
	Mode     uint32 `json:"mode"` // as stat gives it
	Size     int64  `json:"size"`
	UID      uint32 `json:"uid"`
	GID      uint32 `json:"gid"`
	Modified int64  `json:"modified"` // Unix milliseconds
	Target   string `json:"target,omitempty"`
}

// Change is something that happened to a watched path.
type Change struct {
	Type string `json:"type"`
	Path string `json:"path"`
}

// Tally counts what an unpack made.
type Tally struct {
	Files   int64 `json:"files"`
	Bytes   int64 `json:"bytes"`
	Skipped int64 `json:"skipped"`
}

// BulkSize is a good size for the buffer of a copy to or from a stream.
const BulkSize = 1 << 20

// Writer returns a writer that sends messages of one kind.
func (st *Stream) Writer(kind Kind) io.Writer { return streamWriter{st, kind} }

type streamWriter struct {
	stream *Stream
	kind   Kind
}

func (w streamWriter) Write(p []byte) (int, error) {
	if err := w.stream.Send(w.kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Reader returns the data of the stream's messages of one kind. The first message
// of another kind is given to end, whose error, or io.EOF, ends the data.
func (st *Stream) Reader(kind Kind, end func(Message) error) io.Reader {
	return &streamReader{stream: st, kind: kind, end: end}
}

// Input returns the stream's KindStdin, up to a KindStdinEnd.
func (st *Stream) Input() io.Reader {
	return st.Reader(KindStdin, func(Message) error { return nil })
}

type streamReader struct {
	stream *Stream
	kind   Kind
	end    func(Message) error
	unread []byte
	err    error
}

// Read waits only for its first byte, and then takes all that has arrived and fits.
func (r *streamReader) Read(p []byte) (n int, err error) {
	for n < len(p) && r.err == nil {
		if len(r.unread) > 0 {
			copied := copy(p[n:], r.unread)
			n, r.unread = n+copied, r.unread[copied:]
		} else if n > 0 && !r.stream.pending() {
			break
		} else {
			r.unread, r.err = r.next()
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

func (r *streamReader) next() ([]byte, error) {
	m, err := r.stream.Recv()
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	case err != nil || m.Kind == r.kind:
		return m.Data, err
	}
	return nil, cmp.Or(r.end(m), io.EOF)
}
