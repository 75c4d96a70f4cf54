package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"lull/client"
)

// copier is a contender that copies a file or folder into a folder on the other side.
type copier interface {
	copyIn(local, folder string) error
	copyOut(path, folder string) error
}

func (s *stock) shell(script string, args ...string) error {
	runsc := strings.Join(append([]string{s.program}, s.flags()...), " ") + " exec " + stockID
	return command(nil, append([]string{"bash", "-o", "pipefail", "-c", strings.ReplaceAll(script, "INSIDE", runsc), "-"}, args...)...)
}

// A record of 1 MiB, and not tar's usual 10 KiB, is what makes this fastest.
func (s *stock) copyIn(local, folder string) error {
	return s.shell(`tar -b 2048 -C "$1" -c "$2" | INSIDE tar -b 2048 -C "$3" -x 2>/dev/null`, filepath.Dir(local), filepath.Base(local), folder)
}

func (s *stock) copyOut(path, folder string) error {
	return s.shell(`INSIDE tar -b 2048 -C "$1" -c "$2" </dev/null 2>/dev/null | tar -b 2048 -C "$3" -x`, filepath.Dir(path), filepath.Base(path), folder)
}

func (l *lullSandbox) copyIn(local, folder string) (err error) {
	if l.name == cliSandbox {
		return l.store.cli("cp", local, l.name+":"+folder)
	}
	_, err = l.store.client.CopyIn(context.Background(), l.name, local, folder, client.FileOptions{})
	return err
}

func (l *lullSandbox) copyOut(path, folder string) (err error) {
	if l.name == cliSandbox {
		return l.store.cli("cp", l.name+":"+path, folder)
	}
	_, err = l.store.client.CopyOut(context.Background(), l.name, path, folder, client.FileOptions{})
	return err
}

// makeSources writes one large file, and 100 folders of 100 files of up to 8 KiB.
func makeSources(dir string) error {
	write := func(path string, size int64) error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		f, err := os.Create(path)
		if err == nil {
			_, err = io.CopyN(f, rand.Reader, size)
		}
		return errors.Join(err, f.Close())
	}
	err := write(dir+"/large", 1<<30)
	for i := 0; i < 10000 && err == nil; i++ {
		err = write(fmt.Sprintf("%s/small/%d/%d", dir, i/100, i), int64(i*7919%8192))
	}
	return err
}

// copies starts and ends with nothing copied. What comes back is compared with its source.
func (t *turn) copies(dir string) {
	if t.warmUp {
		t.do(t.start)
	}
	// Nobody is to pay for writing back what another has copied.
	settle := func() error {
		unix.Sync()
		return nil
	}
	for _, c := range []struct{ name, what string }{{"large", "one 1 GiB file"}, {"small", "10,000 small files"}} {
		source, inside, back := filepath.Join(dir, c.name), "/root/"+c.name, filepath.Join(dir, "back")
		t.do(func() error { return os.Mkdir(back, 0o755) }, settle)
		t.time("copy in "+c.what, func() error { return t.copyIn(source, "/root") })
		t.do(settle)
		t.time("copy out "+c.what, func() error { return t.copyOut(inside, back) })
		t.do(
			func() error { return command(nil, "diff", "-r", source, filepath.Join(back, c.name)) },
			func() error { return t.exec("rm", "-r", inside) },
			func() error { return os.RemoveAll(back) },
		)
	}
}
