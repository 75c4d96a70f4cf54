package keepers

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"

	"lull/internal/durable"
)

var errDamaged = errors.New("is damaged")

// ReadJSON reads a manifest or a record.
func ReadJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s %w: %w", path, errDamaged, err)
	}
	return nil
}

// WriteJSON writes one, and does not sync it.
func WriteJSON(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// WriteSynced writes one, and syncs it.
func WriteSynced(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}

// IgnoreMissing returns err, unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Summary shows whether a file is as it was saved.
type Summary struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32c,omitempty"`
}

// Summarize reads all of f.
func Summarize(f *os.File) (Summary, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, io.NewSectionReader(f, 0, math.MaxInt64))
	return Summary{Size: size, CRC: sum.Sum32()}, err
}
