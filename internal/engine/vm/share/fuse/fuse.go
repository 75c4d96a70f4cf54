// Package fuse has the messages about a shared folder: those of Linux's FUSE protocol, and those
// that a keeper and its guest's init add. All are in the machine's own byte order.
package fuse

import (
	"bytes"
	"unsafe"
)

// The protocol's version.
const (
	Major = 7
	Minor = 38
)

// RootID is the node of a mount's top.
const RootID = 1

// MaxData bounds the data of a read or a write.
const MaxData = 1 << 20

// Op says what a request asks.
type Op uint32

// The requests that are served.
const (
	Lookup      Op = 1
	Forget      Op = 2
	GetAttr     Op = 3
	SetAttr     Op = 4
	ReadLink    Op = 5
	Symlink     Op = 6
	Mknod       Op = 8
	Mkdir       Op = 9
	Unlink      Op = 10
	Rmdir       Op = 11
	Rename      Op = 12
	Link        Op = 13
	Open        Op = 14
	Read        Op = 15
	Write       Op = 16
	StatFS      Op = 17
	Release     Op = 18
	Fsync       Op = 20
	Init        Op = 26
	OpenDir     Op = 27
	ReadDir     Op = 28
	ReleaseDir  Op = 29
	FsyncDir    Op = 30
	Create      Op = 35
	Interrupt   Op = 36
	BatchForget Op = 42
	Allocate    Op = 43
	ReadDirPlus Op = 44
	Rename2     Op = 45
	Seek        Op = 46
)

// Request is what a kernel asks.
type Request struct {
	InHeader
	// Rest is what has yet to be taken.
	Rest []byte
	// Short is set once more has been taken than there was.
	Short bool
}

// Parse returns the request in message, which it goes on referring to.
func Parse(message []byte) *Request {
	r := &Request{Rest: message}
	r.InHeader = Take[InHeader](r)
	return r
}

// Take returns the next part of r, or zero. T must have no pointers.
func Take[T any](r *Request) (part T) {
	if into := Bytes(&part); len(r.Rest) < len(into) {
		r.Short = true
	} else {
		r.Rest = r.Rest[copy(into, r.Rest):]
	}
	return part
}

// Text takes a string that ends in NUL.
func (r *Request) Text() string {
	text, rest, ended := bytes.Cut(r.Rest, []byte{0})
	r.Rest, r.Short = rest, r.Short || !ended
	return string(text)
}

// Forgotten takes what a Forget or a BatchForget lists.
func (r *Request) Forgotten() (all []Forgotten) {
	if r.Op == Forget {
		return []Forgotten{{r.Node, Take[uint64](r)}}
	}
	for Take[uint64](r); len(r.Rest) > 0 && !r.Short; {
		all = append(all, Take[Forgotten](r))
	}
	return all
}

// Bytes returns the memory of *part.
func Bytes[T any](part *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(part)), unsafe.Sizeof(*part))
}

// AppendOut adds to out a reply, whose code is 0 or a negated errno, or with no unique a notification.
func AppendOut(out []byte, unique uint64, code int32, parts ...[]byte) []byte {
	header := OutHeader{Size: uint32(unsafe.Sizeof(OutHeader{})), Code: code, Unique: unique}
	for _, part := range parts {
		header.Size += uint32(len(part))
	}
	out = append(out, Bytes(&header)...)
	for _, part := range parts {
		out = append(out, part...)
	}
	return out
}

// AppendExpiry adds the notification that has a name in a folder looked up again. Unlike a full
// invalidation it leaves mounts and working folders alone. It waits for the folder's lock.
func AppendExpiry(out []byte, dir uint64, name string) []byte {
	const code, expireOnly = 3, 1
	return AppendOut(out, 0, code, Bytes(&dir), Bytes(&[2]uint32{uint32(len(name)), expireOnly}), []byte(name+"\x00"))
}

// AppendInvalidation adds the notification that drops a node's attributes, and maybe its data. Only
// the latter waits for anything.
func AppendInvalidation(out []byte, node uint64, data bool) []byte {
	const code = 2
	span := [2]int64{-1, 0}
	if data {
		span[0] = 0
	}
	return AppendOut(out, 0, code, Bytes(&node), Bytes(&span))
}
