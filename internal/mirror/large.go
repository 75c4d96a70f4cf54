package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// File is a Mirror of one large file that is written in place, and never through a mapping.
type File struct {
	From, To string
	// seen is From as Approach found it, if any change since then would show.
	seen *unix.Stat_t
	// cloned means that the file system shares blocks, so a whole copy costs nothing.
	cloned bool
}

func (f *File) open(use func(from, to int, st *unix.Stat_t) error) error {
	from, err := os.Open(f.From)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenFile(f.To, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err = unix.Fstat(int(from.Fd()), &st); err == nil {
		err = use(int(from.Fd()), int(to.Fd()), &st)
	}
	if err != nil {
		err = &os.PathError{Op: "copy", Path: f.From, Err: err}
	}
	return errors.Join(err, to.Close())
}

// Approach copies the file, which may be in use, to one that is missing or all holes.
func (f *File) Approach(ctx context.Context) error {
	return f.open(func(from, to int, st *unix.Stat_t) error {
		// A file's time moves in ticks.
		if time.Since(time.Unix(st.Ctim.Unix())) > 50*time.Millisecond {
			f.seen = st
		}
		if f.cloned = unix.IoctlFileClone(to, from) == nil; f.cloned {
			return nil
		}
		err := copyData(ctx, from, to, st.Size)
		if errors.Is(err, errChanged) {
			f.seen, err = nil, nil
		}
		return cmp.Or(context.Cause(ctx), err)
	})
}

// Finish makes the copy the same as the file, which is now at rest. It writes only what differs.
func (f *File) Finish(ctx context.Context) error {
	return f.open(func(from, to int, st *unix.Stat_t) error {
		if f.seen != nil && f.seen.Ino == st.Ino && f.seen.Ctim == st.Ctim {
			return nil
		} else if f.cloned {
			return cmp.Or(unix.Ftruncate(to, 0), unix.IoctlFileClone(to, from))
		} else if err := unix.Ftruncate(to, st.Size); err != nil {
			return err
		}
		half := st.Size / 2 &^ (patchBytes - 1)
		var both errgroup.Group
		both.Go(func() error { return patch(ctx, from, to, 0, half) })
		both.Go(func() error { return patch(ctx, from, to, half, st.Size) })
		return both.Wait()
	})
}

const patchBytes = 128 << 10

// patch makes one range of two files of a size the same, holes and all.
func patch(ctx context.Context, from, to int, offset, end int64) error {
	wanted, found := make([]byte, patchBytes), make([]byte, patchBytes)
	seek := func(offset int64, whence int) (int64, error) {
		next, err := unix.Seek(from, offset, whence)
		if errors.Is(err, unix.ENXIO) {
			return end, nil
		}
		return min(next, end), err
	}
	for offset < end && ctx.Err() == nil {
		data, err := seek(offset, unix.SEEK_DATA)
		if err != nil {
			return err
		}
		if other, err := unix.Seek(to, offset, unix.SEEK_DATA); err == nil && other < data {
			if err := unix.Fallocate(to, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, data-offset); err != nil {
				return err
			}
		}
		hole, err := seek(data, unix.SEEK_HOLE)
		for offset = data; err == nil && offset < hole && ctx.Err() == nil; {
			var n, m int
			if n, err = unix.Pread(from, wanted[:min(patchBytes, hole-offset)], offset); err != nil || n == 0 {
				return cmp.Or(err, errChanged)
			}
			if m, err = unix.Pread(to, found[:n], offset); err == nil && !bytes.Equal(wanted[:n], found[:m]) {
				n, err = unix.Pwrite(to, wanted[:n], offset)
			}
			offset += int64(n)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
