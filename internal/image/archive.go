package image

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"lull/api"
	"lull/internal/engine"
)

// maxMembers bounds the files of a tar that are noted. An image's has a few for each layer.
const maxMembers = 100_000

// archive is the origin of an imported image: a tar, uncompressed, in which any file can be found.
type archive struct {
	*Spool
	digest  v1.Hash
	members map[string]member
}

type member struct {
	offset, size int64
	// link is the member that this one stands for, as where two layers are the same.
	link string
}

// memberKey is the annotation with which a descriptor names a member that is not kept by digest.
const memberKey = "lull.member"

// wholeArchive is the member that is all of it.
const wholeArchive = "/"

func notAnImage(format string, args ...any) error {
	return api.Errorf(api.CodeRefused, format, args...).WithHint("give a tar from `docker save`, of an OCI layout, or of a root file system")
}

// readArchive reads to the end. The caller closes what it returns.
func readArchive(r io.Reader, scratch string) (*archive, error) {
	s, err := NewSpool(scratch)
	if err != nil {
		return nil, err
	}
	a := &archive{Spool: s, members: map[string]member{}}
	if err = a.fill(r); err == nil {
		return a, nil
	}
	_ = a.Close()
	if isNoSpace(err) || api.AsError(err).Code != api.CodeInternal {
		return nil, explainNoSpace(err)
	}
	return nil, notAnImage("it is not a whole tar: %v", err)
}

func (a *archive) fill(r io.Reader) error {
	r, err := Decompress(r)
	if err != nil {
		return err
	}
	sum := sha256.New()
	// The spool is written in large pieces, and so runs ahead of the count.
	var offset counter
	r = io.TeeReader(bufio.NewReaderSize(io.TeeReader(r, io.MultiWriter(a.Spool, sum)), 256<<10), &offset)
	files := tar.NewReader(r)
	for entries := 0; ; entries++ {
		header, err := files.Next()
		if errors.Is(err, io.EOF) && entries > 0 {
			break
		} else if errors.Is(err, io.EOF) {
			return notAnImage("it is empty")
		} else if err != nil {
			return err
		} else if header.Size > engine.MaxLayerBytes {
			return errTooLarge
		}
		a.note(header, int64(offset))
	}
	_, err = io.Copy(io.Discard, r)
	a.digest, a.members[wholeArchive] = v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}, member{size: a.size}
	return err
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func (a *archive) note(header *tar.Header, offset int64) {
	name := path.Clean("/" + header.Name)
	if len(a.members) >= maxMembers || len(name)+len(header.Linkname) > 512 {
		return
	}
	switch header.Typeflag {
	case tar.TypeReg:
		a.members[name] = member{offset: offset, size: header.Size}
	case tar.TypeLink:
		a.members[name] = member{link: path.Clean("/" + header.Linkname)}
	case tar.TypeSymlink:
		a.members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
	}
}

func (a *archive) has(name string) bool {
	_, ok := a.members[path.Clean("/"+name)]
	return ok
}

func byName(name string) v1.Descriptor {
	return v1.Descriptor{Annotations: map[string]string{memberKey: name}}
}

func blobName(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

func (a *archive) open(_ context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	name, byDigest := d.Annotations[memberKey], d.Digest != v1.Hash{}
	if byDigest {
		name = blobName(d.Digest)
	}
	m, ok := a.members[path.Clean("/"+name)]
	if m.link != "" {
		m, ok = a.members[m.link]
	}
	if !ok || m.link != "" {
		return nil, notAnImage("the tar lacks %.200q, which its manifest names", strings.TrimPrefix(name, "/"))
	}
	var r io.Reader = io.NewSectionReader(a.file, m.offset, m.size)
	if byDigest {
		r = checked(r, d.Digest)
	}
	return io.NopCloser(r), nil
}

func (a *archive) fetch(ctx context.Context, d v1.Descriptor, _ io.Writer) (io.ReadCloser, error) {
	return a.open(ctx, d)
}

func (a *archive) document(ctx context.Context, d v1.Descriptor) ([]byte, error) {
	return readDocument(a.open(ctx, d))
}
