package kit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	blockBytes = 4096
	// A kit's file systems have a fixed identity and time, so that the same packages give the same kit.
	fixedUUID = "6c756c6c-6b69-4074-8000-000000000001"
	fixedTime = "SOURCE_DATE_EPOCH=1735689600"
)

var (
	// diskOptions keep a disk's metadata in one place and mostly unwritten. So the file is small,
	// and quick to mount and to check.
	diskOptions = strings.Fields("-q -F -m 0 -b 4096 -I 256 -i 32768 -G 256 -J size=64 -U " + fixedUUID + " -O sparse_super2,^resize_inode,^orphan_file " +
		"-E nodiscard,assume_storage_prezeroed=1,num_backup_sb=0,packed_meta_blocks=1,root_owner=0:0,hash_seed=" + fixedUUID)
	toolsOptions = strings.Fields("-q -F -m 0 -b 4096 -I 256 -U " + fixedUUID + " -O ^has_journal,^resize_inode,^orphan_file " +
		"-E nodiscard,assume_storage_prezeroed=1,root_owner=0:0,hash_seed=" + fixedUUID)
)

// Overlayer holds layers.
type Overlayer interface {
	// RunOver runs a program in dir, as the guest's root, with the path of the layers' merged tree
	// as its last argument. The lowest layer comes first.
	RunOver(ctx context.Context, layers []string, dir string, argv, env []string) error
}

// MakeBase makes a new file that is an ext4 file system of DiskBytes, with the layers' merged tree.
// Times are in whole seconds, from 1970 to 2038. It is not synced. If there is no room, the error
// is ENOSPC.
func (k Kit) MakeBase(ctx context.Context, over Overlayer, layers []string, file string) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	return k.makeDisk(ctx, file, func() error {
		// mke2fs follows no link in the tree.
		argv, env := command(mke2fs, "mkfs.ext4", slices.Concat(diskOptions, []string{file, "-d"})...)
		return over.RunOver(ctx, layers, string(k), argv, env)
	})
}

func (k Kit) makeEmpty(ctx context.Context) error {
	return k.makeDisk(ctx, k.Path(Empty), func() error { return k.format(ctx, slices.Concat(diskOptions, []string{Empty})...) })
}

func (k Kit) makeDisk(ctx context.Context, file string, format func() error) error {
	return withSparse(file, DiskBytes, func(f *os.File) error {
		if err := format(); err != nil {
			return err
		}
		// It leaves a folder that has something in it. It would take a "?" in a path for an option.
		cmd := tree(k).command(ctx, debugfs, "debugfs", "-w", "-R", "rmdir lost+found", "/proc/self/fd/3")
		cmd.ExtraFiles = []*os.File{f}
		said, err := run(cmd)
		// Its status says nothing of a request.
		if _, complaint, _ := strings.Cut(strings.TrimSpace(said), "\n"); complaint != "" && !strings.Contains(complaint, "directory not empty") {
			return fmt.Errorf("remove lost+found: %s", strings.TrimSpace(complaint))
		}
		return err
	})
}

func (k Kit) makeTools(ctx context.Context, usr string) error {
	size, inodes := int64(4<<20), 64
	err := filepath.WalkDir(usr, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size, inodes = size+(info.Size()/blockBytes+2)*blockBytes, inodes+1
		}
		return err
	})
	if err != nil {
		return err
	}
	return withSparse(k.Path(Tools), size, func(*os.File) error {
		return k.format(ctx, slices.Concat(toolsOptions, []string{"-N", fmt.Sprint(inodes), "-d", usr, Tools})...)
	})
}

func (k Kit) format(ctx context.Context, args ...string) error {
	cmd := tree(k).command(ctx, mke2fs, "mkfs.ext4", args...)
	cmd.Env = append(cmd.Env, fixedTime)
	_, err := run(cmd)
	return err
}

// withSparse makes a file of holes for fill, and removes it if that fails.
func withSparse(file string, size int64, fill func(*os.File) error) error {
	f, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if err = f.Truncate(size); err == nil {
		err = fill(f)
	}
	// e2fsprogs has many words for a write that failed, and misses some.
	var store unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &store) == nil && store.Blocks > 0 && store.Bavail == 0 || saysFull(err) {
		err = &fs.PathError{Op: "write", Path: file, Err: unix.ENOSPC}
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(file)
	}
	return err
}

// saysFull also knows the words of another program.
func saysFull(err error) bool {
	return err != nil && strings.Contains(strings.ToLower(err.Error()), unix.ENOSPC.Error())
}

// FreeBlocks returns how many free blocks of 4 KiB the superblock of an ext4 file records.
func FreeBlocks(file string) (int64, error) {
	f, err := os.Open(file)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	// A disk has too few blocks to use the high half of the count.
	const start, freeBlocks, logBlockSize, magic = 1024, 0xc, 0x18, 0x38
	var super [magic + 2]byte
	if _, err := f.ReadAt(super[:], start); err != nil {
		return 0, fmt.Errorf("read the superblock of %s: %w", file, err)
	}
	if binary.LittleEndian.Uint16(super[magic:]) != unix.EXT4_SUPER_MAGIC || 1024<<binary.LittleEndian.Uint32(super[logBlockSize:]) != blockBytes {
		return 0, fmt.Errorf("%s is not an ext4 file system with blocks of 4 KiB", file)
	}
	return int64(binary.LittleEndian.Uint32(super[freeBlocks:])), nil
}
