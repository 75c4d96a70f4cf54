package dockerfile

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	mode "github.com/tonistiigi/dchapes-mode"
)

// copying is a COPY or an ADD.
type copying struct {
	// Sources are patterns in the context, or in stage if that is set.
	Sources []string
	// Digest stands for what they match in the context.
	Digest   string
	Heredocs []heredoc
	// Unpacks is set for an ADD, which takes a tar for the files in it.
	Unpacks bool
	destination

	stage *plan
}

type heredoc struct{ Name, Text string }

var remote = regexp.MustCompile(`^([a-z][a-z0-9+.-]*://|git@.*:)`)

func (p *planner) planCopy(pl *plan, in instruction, index int) (_ action, err error) {
	scope, last := pl.scope(), len(in.words)-1
	to := p.word(in.words[last], scope...)
	c := copying{Unpacks: in.name == "ADD", destination: destination{
		Path: pl.resolve(to), IsFolder: strings.HasSuffix(to, "/") || path.Base(to) == ".",
		Owner: ownerOf(p.word(in.flag("--chown"), scope...)), Mode: p.word(in.flag("--chmod"), scope...),
	}}
	if c.Mode != "" {
		if c.chmod, err = mode.ParseWithUmask(c.Mode, 0); err != nil {
			return nil, in.refuse("--chmod=%s is not a mode such as 755 or u+x", c.Mode)
		}
	}
	docs := in.heredocs
	for _, word := range in.words[:last] {
		if len(docs) > 0 && parser.MustParseHeredoc(word) != nil {
			doc := heredoc{path.Base(docs[0].Name), contentOf(docs[0])}
			if docs[0].Expand {
				doc.Text = p.text(doc.Text, scope...)
			}
			c.Heredocs, docs = append(c.Heredocs, doc), docs[1:]
			continue
		}
		if word = p.word(word, scope...); remote.MatchString(word) {
			return nil, in.refuse("%s of a URL is not supported", in.name).WithHint("fetch it in a RUN, with curl or git")
		} else if _, err := path.Match(word, ""); err != nil && strings.ContainsAny(word, wildcards) {
			return nil, in.refuse("%q is not a sound pattern", word).WithHint("write a [ that is part of a name as [[]")
		}
		c.Sources = append(c.Sources, path.Clean("/"+word))
	}
	switch {
	case p.err != nil:
		return nil, in.refuse("%v", p.err)
	case len(docs) > 0:
		return nil, in.refuse("a heredoc cannot be the destination")
	case slices.ContainsFunc(in.flags, func(flag string) bool { return strings.HasPrefix(flag, "--from=") }):
		c.stage, err = p.origin(in, p.word(in.flag("--from"), pl.args, p.globals), index)
		return c, err
	}
	paths, err := match(p.ctx, p.context, c.Sources)
	if err == nil {
		c.Digest, err = p.context.digest(paths)
	}
	if err != nil {
		return nil, in.blame(err)
	}
	return c, nil
}

// ownerOf returns a --chown as a guest takes it. There a number with no group would get its user's.
func ownerOf(chown string) string {
	chown = strings.TrimSuffix(chown, ":")
	if _, err := strconv.Atoi(chown); err == nil {
		return chown + ":" + chown
	}
	return chown
}

func (c copying) apply(ctx context.Context, b *build, sandbox Sandbox) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	from := source(b.Context)
	if c.stage != nil {
		other, err := b.Start(ctx, b.results[c.stage], false)
		if err != nil {
			return err
		}
		defer other.Discard()
		from = stageFiles{ctx, other}
	}
	paths, err := match(ctx, from, c.Sources)
	if err != nil {
		return err
	}
	c.IsFolder = c.IsFolder || len(paths)+len(c.Heredocs) > 1
	for _, name := range paths {
		if err := c.copy(ctx, sandbox, from, name); err != nil {
			return err
		}
	}
	for _, doc := range c.Heredocs {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: doc.Name, Size: int64(len(doc.Text)), Mode: 0o644, ModTime: time.Now()}
		if err := c.putFile(ctx, sandbox, header, strings.NewReader(doc.Text)); err != nil {
			return err
		}
	}
	return nil
}

// copy copies a file, or what a folder holds.
func (c copying) copy(ctx context.Context, sandbox Sandbox, from source, name string) error {
	if c.Unpacks {
		if unpacked, err := c.unpack(ctx, sandbox, from, name); unpacked || err != nil {
			return err
		}
	}
	files, top, err := openTop(from, name)
	if err != nil {
		return err
	}
	if top.Typeflag != tar.TypeDir {
		top.Name = path.Base(name)
		return c.putFile(ctx, sandbox, top, files)
	}
	return c.putTree(ctx, sandbox, top, func() (*tar.Header, io.Reader, error) {
		header, err := files.Next()
		if err == nil {
			if _, header.Name, _ = strings.Cut(header.Name, "/"); header.Typeflag == tar.TypeLink {
				_, header.Linkname, _ = strings.Cut(header.Linkname, "/")
			}
		}
		return header, files, err
	})
}

func openTop(from source, name string) (files entries, top *tar.Header, err error) {
	if files, err = from.open(name); err == nil {
		top, err = files.Next()
	}
	return files, top, err
}
