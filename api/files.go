package api

import "time"

// File describes a file, folder or link in a sandbox.
type File struct {
	Name       string    `json:"name"`
	Type       FileType  `json:"type" enum:"file,dir,symlink,other"`
	Size       int64     `json:"size"`
	Mode       string    `json:"mode" doc:"In octal, such as 0644."`
	UID        uint32    `json:"uid"`
	GID        uint32    `json:"gid"`
	ModifiedAt time.Time `json:"modified_at"`
	Target     string    `json:"target,omitempty" doc:"Where a link leads."`
}

// FileType tells files from folders and links.
type FileType string

// The types.
const (
	TypeFile    FileType = "file"
	TypeDir     FileType = "dir"
	TypeSymlink FileType = "symlink"
	TypeOther   FileType = "other"
)

// MoveRequest renames a file or folder, replacing a file that is in the way.
type MoveRequest struct {
	From string `json:"from" minLength:"1"`
	To   string `json:"to" minLength:"1"`
}

// FileChange is something that happened under a watched path.
type FileChange struct {
	Type string `json:"type" enum:"create,write,remove,rename,chmod,overflow" doc:"rename names the old path, and a create follows for the new. overflow means that changes were lost."`
	Path string `json:"path"`
}

// Copied counts what a copy made.
type Copied struct {
	Files   int64 `json:"files" doc:"Files and links."`
	Bytes   int64 `json:"bytes"`
	Skipped int64 `json:"skipped" doc:"Devices and named pipes, which are not copied."`
}

// ErrorTrailer is the HTTP trailer that holds an Error, as escaped JSON, when a stream
// fails part way. A client asks for it with "TE: trailers"; any other is cut off.
const ErrorTrailer = "Lull-Error"
