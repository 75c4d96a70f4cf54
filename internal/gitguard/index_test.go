package gitguard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
)

// gitIndex has git make an index of paths, and returns it and the repository.
func gitIndex(t testing.TB, format string, version int, paths ...string) (index []byte, dir string) {
	dir = t.TempDir()
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(`git init -q --object-format=%s; blob=$(git hash-object --stdin </dev/null)
		sed "s/^/100644 $blob\t/" | git update-index --index-version %d --index-info`, format, version))
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(strings.Join(paths, "\n")+"\n")
	Must(cmd.Output())
	return Must(os.ReadFile(dir + "/.git/index")), dir
}

// copyIn writes a file through the guard, in pieces of a size.
func copyIn(dir, p string, text []byte, piece int) error {
	root := Must(os.Open(dir))
	defer func() { _ = root.Close() }()
	var file *os.File
	w, err := New(Options{Root: int(root.Fd()), Report: func(string) {}}).Create(p, unix.S_IFREG, "", func() (err error) {
		file, err = os.Create(dir + p)
		return err
	})
	defer func() { _ = file.Close() }()
	for at := 0; err == nil && at < len(text); at += piece {
		err = w.WriteAt(p, text[at:min(at+piece, len(text))], uint64(at), func(data []byte, offset int64) error {
			_, err := file.WriteAt(data, offset)
			return err
		})
	}
	return err
}

func TestIndexStaysInItsRepository(t *testing.T) {
	paths := []string{"a/" + strings.Repeat("long/", 1000) + "name", "x__/y__/z___/w"}
	for i := range 1000 {
		paths = append(paths, fmt.Sprint("b", strings.Repeat("c", i%13), i, "/.github/..x"))
	}
	for _, format := range []string{"sha1", "sha256"} {
		for _, version := range []int{2, 4} {
			index, dir := gitIndex(t, format, version, paths...)
			OK(t, copyIn(dir, "/.git/index.lock", index, blockSize))
			Equal(t, bytes.Equal(Must(os.ReadFile(dir+"/.git/index.lock")), index), true)
			for _, planted := range []string{"x__/y__/.git/w", "x/../../z___/w", "/tmp/y_/z___/w", ".GIT/y_/z___/w"} {
				bad := bytes.Replace(index, []byte(paths[1]), []byte(planted), 1)
				Equal(t, copyIn(dir, "/.git/index.lock", bad, blockSize), error(unix.EACCES))
				// Git would read it with no end.
				Equal(t, copyIn(dir, "/.git/index.lock", bad[:bytes.Index(bad, []byte(planted))+len(planted)], len(bad)), error(unix.EACCES))
			}
			Equal(t, copyIn(dir, "/.git/index.lock", slices.Concat(index, tableMark), 1<<20), error(unix.EACCES))
		}
	}
}

func TestHashCannotChangeUnderAnIndex(t *testing.T) {
	index, _ := gitIndex(t, "sha256", 2, "xgit/config")
	_, dir := gitIndex(t, "sha1", 2, "a")
	sha256 := []byte("[extensions]\nobjectformat = sha256\n")
	OK(t, copyIn(dir, "/.git/config.lock", sha256, blockSize))
	OK(t, copyIn(dir, "/.git/index", bytes.Replace(index, []byte("xgit"), []byte(".git"), 1), blockSize))
	Equal(t, copyIn(dir, "/.git/config.lock", sha256, blockSize), error(unix.EACCES))
}

// Every index is also read as SHA-1, which for another hash gives noise.
func TestHonestSHA256IndexesPass(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	refused := 0
	const trials = 50_000
	for trial := range trials {
		count := 1 + trial%60
		index := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x02"), uint32(count))
		for i := range count {
			name, entry := fmt.Sprint("src/", random.Uint64()%1e6, "/lib/file", i, ".go"), make([]byte, 40+sha256Size)
			Must(random.Read(entry))
			binary.BigEndian.PutUint32(entry[24:], unix.S_IFREG|0o644)
			entry = append(binary.BigEndian.AppendUint16(entry, uint16(len(name))), name...)
			index = append(append(index, entry...), make([]byte, 8-len(entry)%8)...)
		}
		if (indexScan{}).fed(index).harm(func() bool { return true }) != nil {
			refused++
		}
	}
	Equal(t, refused, 0)
}

func FuzzIndexScan(f *testing.F) {
	for _, version := range []int{2, 4} {
		index, _ := gitIndex(f, "sha1", version, "a/b", "a/c.git", "d")
		f.Add(index, 70)
	}
	f.Fuzz(func(t *testing.T, index []byte, cut int) {
		cut = int(uint(cut) % uint(len(index)+1))
		always := func() bool { return true }
		Equal(t, indexScan{}.fed(index[:cut]).fed(index[cut:]).harm(always), indexScan{}.fed(index).harm(always))
	})
}
