package fuse

// The fixed parts of messages. A request's is cut short after the last field that is of use.

// InHeader starts a request.
type InHeader struct {
	Size         uint32
	Op           Op
	Unique, Node uint64
	_            [4]uint32
}

// OutHeader starts a reply or a notification.
type OutHeader struct {
	Size   uint32
	Code   int32
	Unique uint64
}

// Attr describes a file.
type Attr struct {
	Inode, Size, Blocks             uint64
	Accessed, Modified, Changed     int64
	AccessedNanos, ModifiedNanos    uint32
	ChangedNanos                    uint32
	Mode, Links, User, Group        uint32
	Device, BlockSize, SubmountFlag uint32
}

// EntryOut says what a name stands for. The lives are in seconds. Node 0 is a missing file.
type EntryOut struct {
	Node, Generation    uint64
	EntryLife, AttrLife uint64
	_                   [2]uint32
	Attr                Attr
}

// AttrOut answers GetAttr and SetAttr.
type AttrOut struct {
	Life uint64
	_    [2]uint32
	Attr Attr
}

// Forgotten takes back that many of the entries that named a node.
type Forgotten struct{ Node, Count uint64 }

// SetAttrIn has the fields that Valid names.
type SetAttrIn struct {
	Valid, _                     uint32
	Handle, Size, _              uint64
	Accessed, Modified, _        int64
	AccessedNanos, ModifiedNanos uint32
	_, Mode                      uint32
}

// The bits of SetAttrIn.Valid.
const (
	SetMode        = 1 << 0
	SetSize        = 1 << 3
	SetAccessed    = 1 << 4
	SetModified    = 1 << 5
	SetHandle      = 1 << 6
	SetAccessedNow = 1 << 7
	SetModifiedNow = 1 << 8
)

// MknodIn comes before the name.
type MknodIn struct{ Mode, _, _, _ uint32 }

// MkdirIn comes before the name.
type MkdirIn struct{ Mode, _ uint32 }

// CreateIn comes before the name.
type CreateIn struct{ Flags, Mode, _, _ uint32 }

// OpenOut gives a handle.
type OpenOut struct {
	Handle   uint64
	Flags, _ uint32
}

// The bits of OpenOut.Flags.
const (
	DirectIO  = 1 << 0
	KeepCache = 1 << 1
)

// TransferIn starts a read, a write or a listing.
type TransferIn struct {
	Handle       uint64
	Offset       int64
	Size, Origin uint32
	_            uint64
	OpenFlags, _ uint32
}

// FromCache is the bit of TransferIn.Origin that marks the write of a mapped page.
const FromCache = 1 << 0

// SpanIn starts an Allocate.
type SpanIn struct {
	Handle, Offset, Size uint64
	Mode, _              uint32
}

// Dirent comes before a listed name, which is padded to 8 bytes.
type Dirent struct {
	Inode          uint64
	Next           int64
	NameSize, Type uint32
}

// StatFSOut describes a file system.
type StatFSOut struct {
	Blocks, Free, Available, Files, FreeFiles uint64
	BlockSize, NameSize, FragmentSize         uint32
	_                                         [7]uint32
}

// InitOut says what the server offers.
type InitOut struct {
	Major, Minor, MaxReadAhead, Flags uint32
	MaxBackground, Congestion         uint16
	MaxWrite, TimeGrain               uint32
	MaxPages, _                       uint16
	_                                 [8]uint32
}

// The bits of InitOut.Flags.
const (
	AsyncRead        = 1 << 0
	TruncateOnOpen   = 1 << 3
	BigWrites        = 1 << 5
	DataFollowsMtime = 1 << 12
	ListWithEntries  = 1 << 13
	OnlyWhenUseful   = 1 << 14
	ParallelLookups  = 1 << 18
	DropsPrivileges  = 1 << 19
	HasMaxPages      = 1 << 22
	CacheLinks       = 1 << 23
)
