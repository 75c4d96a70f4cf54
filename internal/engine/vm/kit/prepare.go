package kit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/debian"
	"lull/internal/durable"
)

const suite = "trixie"

var (
	errNotAMD64 = api.Errorf(api.CodeUnsupported, "the vm engine runs only on amd64, and this machine is %s", runtime.GOARCH).
			WithHint("use the gvisor engine")
	errNoBootstrap = api.Errorf(api.CodeUnsupported, "the vm engine needs mmdebstrap to fetch QEMU and Linux").WithHint(debian.InstallHint)
	errNoKeys      = api.Errorf(api.CodeUnsupported, "the vm engine needs the keys of Debian %s to fetch QEMU and Linux", suite).
			WithHint("install debian-archive-keyring 2025.1 or later, or Debian 12's latest: %s", debian.InstallHint)
)

// findLack returns what this machine lacks for making a kit, or nil.
func findLack() *api.Error {
	switch {
	case runtime.GOARCH != "amd64":
		return errNotAMD64
	case !debian.CanBootstrap():
		return errNoBootstrap
	case !debian.HasKeys(suite):
		return errNoKeys
	}
	return nil
}

// Prepare makes a kit in dir of Debian's latest packages, and makes it current. A failure leaves
// no part of one.
func Prepare(ctx context.Context, dir string, progress func(string)) (Kit, error) {
	// apt may have the keys in some other place, so their lack only explains a failure.
	lack := findLack()
	if lack != nil && lack != errNoKeys {
		return "", lack
	}
	k, err := prepare(ctx, dir, progress)
	switch {
	case err == nil:
		return k, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case saysFull(err):
		return "", api.Errorf(api.CodeNoSpace, "no room for QEMU and Linux: %v", err).WithHint("free 1 GiB in %s and 400 MiB in %s", os.TempDir(), dir)
	case lack != nil:
		return "", fmt.Errorf("%w: %v", lack, err) //nolint:errorlint // The hint must be the lack's.
	case api.AsError(err).Hint == "":
		return "", api.Errorf(api.CodeInternal, "prepare QEMU and Linux: %v", err).WithHint("run `lull doctor`, and try again")
	}
	return "", fmt.Errorf("fetch QEMU and Linux from Debian %s: %w", suite, err)
}

func prepare(ctx context.Context, dir string, progress func(string)) (Kit, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	folder, err := lock(dir, unix.LOCK_SH)
	if err != nil {
		return "", err
	}
	defer func() { _ = folder.Close() }()
	scratch := draftIn(dir)
	defer func() { _ = os.RemoveAll(scratch) }()
	packages, draft := filepath.Join(scratch, "packages"), Kit(filepath.Join(scratch, "kit"))

	progress("fetch QEMU and Linux from Debian")
	if err := fetch(ctx, packages, progress); err != nil {
		return "", err
	}
	progress("prepare QEMU and Linux")
	if err := draft.assemble(ctx, tree(packages), filepath.Join(scratch, "tools")); err != nil {
		return "", err
	}
	id, err := draft.digest()
	// What is removed now need not be synced.
	if err := errors.Join(err, os.RemoveAll(packages), os.RemoveAll(filepath.Join(scratch, "tools"))); err != nil {
		return "", err
	}
	k := Kit(filepath.Join(dir, id))
	if !k.isWhole() {
		if err := durable.SyncAll(scratch); err != nil {
			return "", err
		}
		if _, err := durable.Swap(string(draft), string(k)); err != nil {
			return "", err
		}
	}
	return k, k.MakeCurrent()
}

// digest covers every file. The empty disk is too long to read, so its recipe stands for it.
func (k Kit) digest() (string, error) {
	sum, files := sha256.New(), os.DirFS(string(k))
	_, _ = fmt.Fprintln(sum, DiskBytes, diskOptions)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || name == Empty {
			return err
		}
		f, err := files.Open(name)
		if err != nil {
			return err
		}
		size, err := io.Copy(sum, f)
		_, _ = fmt.Fprintln(sum, name, size)
		return errors.Join(err, f.Close())
	})
	return hex.EncodeToString(sum.Sum(nil)[:6]), err
}
