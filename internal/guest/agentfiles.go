package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"syscall"

	"lull/internal/link"
)

const (
	// ledgerFile has the checksum of each file as it was last written, which tells that from
	// one that was changed inside.
	ledgerFile = link.OwnFolder + "/written.json"
	// asideSuffix marks a file that was made or changed inside, and was in the way.
	asideSuffix = ".before-lull"
)

// ledger is by state folder and name, with a NUL between.
type ledger map[string]uint32

// agentFiles is nil until a boot has read it. guest.mu guards it.
var agentFiles ledger

// keep brings the files into line with the host's. A wake at which none differs makes no system call.
func (l *ledger) keep(files []link.AgentFile) (err error) {
	if len(files) == 0 {
		return nil
	}
	booting := *l == nil
	if booting {
		data, _ := readSmallFile(ledgerFile)
		if json.Unmarshal(data, l) != nil || *l == nil {
			*l = ledger{}
		}
	}
	before, unwanted := maps.Clone(*l), maps.Clone(*l)
	for _, file := range files {
		key := file.State + "\x00" + file.Name
		delete(unwanted, key)
		sum := crc32.ChecksumIEEE([]byte(file.Text))
		if last, written := before[key]; written && last == sum && (file.Carried || !booting) {
			continue
		}
		if failure := putAgentFile(file, before[key]); failure != nil {
			err = errors.Join(err, fmt.Errorf("write %s: %w", path.Join(file.State, file.Name), failure))
		} else {
			(*l)[key] = sum
		}
	}
	for key, sum := range unwanted {
		state, name, _ := strings.Cut(key, "\x00")
		removeAgentFile(state, name, sum)
		delete(*l, key)
	}
	if maps.Equal(*l, before) {
		return err
	}
	data, _ := json.Marshal(l)
	return errors.Join(err, putFile(ledgerFile, data))
}

// openState returns a state folder, or Lull's own. No link that a program plants leads out of it.
func openState(folder string) (*os.Root, error) {
	if folder != "" {
		return os.OpenRoot(onStateDisk(folder))
	}
	if err := os.MkdirAll(link.OwnFolder, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(link.OwnFolder)
}

// checksumIn fails with fs.ErrNotExist only if nothing is there.
func checksumIn(root *os.Root, name string) (uint32, error) {
	if _, err := root.Lstat(name); err != nil {
		return 0, err
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return 0, errNotSmallFile
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > 16<<20 {
		return 0, errNotSmallFile
	}
	data := make([]byte, info.Size())
	_, err = file.ReadAt(data, 0)
	return crc32.ChecksumIEEE(data), err
}

// putAgentFile sets aside what is in the file's place, unless that has the checksum last.
func putAgentFile(file link.AgentFile, last uint32) error {
	root, err := openState(file.State)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	switch sum, err := checksumIn(root, file.Name); {
	case err == nil && sum == crc32.ChecksumIEEE([]byte(file.Text)):
		return nil
	case err == nil && sum == last, errors.Is(err, fs.ErrNotExist):
	default:
		if err := root.Rename(file.Name, file.Name+asideSuffix); err != nil {
			return err
		}
	}
	// A file has the owner of the folder that it is kept in.
	folder, err := root.Stat(".")
	if err != nil {
		return err
	}
	uid, gid := int(folder.Sys().(*syscall.Stat_t).Uid), int(folder.Sys().(*syscall.Stat_t).Gid)
	for i, c := range file.Name {
		if c == '/' && root.Mkdir(file.Name[:i], 0o755) == nil {
			_ = root.Lchown(file.Name[:i], uid, gid)
		}
	}
	draft, mode := file.Name+".lull", fs.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	_ = root.Remove(draft)
	out, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.WriteString(file.Text)
	if err = errors.Join(err, out.Chown(uid, gid), out.Close()); err != nil {
		return err
	}
	return root.Rename(draft, file.Name)
}

// removeAgentFile leaves a file that was changed inside.
func removeAgentFile(state, name string, last uint32) {
	root, err := openState(state)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	if sum, err := checksumIn(root, name); err == nil && sum == last {
		_ = root.Remove(name)
	}
}
