package kit

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	kernelPrefix = "boot/vmlinuz-"
	modules      = "usr/lib/modules"
)

var drivers = []string{"virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon"}

// addKernel returns the kernel's release.
func (k Kit) addKernel(packages tree) (string, error) {
	images, _ := fs.Glob(os.DirFS(string(packages)), kernelPrefix+"*")
	if len(images) != 1 {
		return "", fmt.Errorf("the packages hold %d kernels", len(images))
	}
	image, err := packages.read(images[0])
	if err != nil {
		return "", err
	}
	packed, err := payload(image)
	if err != nil {
		return "", err
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return "", err
	}
	defer decoder.Close()
	kernel, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return "", fmt.Errorf("decompress the kernel: %w", err)
	}
	return strings.TrimPrefix(images[0], kernelPrefix), tree(k).write(Kernel, kernel, 0o644)
}

// payload returns the compressed kernel in a bzImage, by the x86 boot protocol's header.
func payload(image []byte) ([]byte, error) {
	const setupSectors, magic, payloadOffset, payloadLength, sizeTrailer = 0x1f1, 0x202, 0x248, 0x24c, 4
	if len(image) >= payloadLength+4 && string(image[magic:magic+4]) == "HdrS" {
		start := (int64(image[setupSectors])+1)*512 + int64(binary.LittleEndian.Uint32(image[payloadOffset:]))
		end := start + int64(binary.LittleEndian.Uint32(image[payloadLength:])) - sizeTrailer
		if start < end && end <= int64(len(image)) {
			return image[start:end], nil
		}
	}
	return nil, errors.New("the kernel is not a bzImage")
}

// addDrivers takes them from the folder of a release's modules.
func (k Kit) addDrivers(from tree) error {
	dependencies, err := from.read("modules.dep")
	if err != nil {
		return err
	}
	files, err := loadOrder(string(dependencies), drivers)
	if err != nil {
		return err
	}
	for i, file := range files {
		packed, err := from.read(file)
		if err != nil {
			return err
		}
		unpacked, err := xz.NewReader(bytes.NewReader(packed))
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		module, err := io.ReadAll(unpacked)
		name := fmt.Sprintf("%02d-%s", i, strings.TrimSuffix(path.Base(file), ".xz"))
		if err := errors.Join(err, tree(k).write(path.Join(Drivers, name), module, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// loadOrder returns the files of the wanted modules, each after those that it needs. A line of
// modules.dep has a module, and then all that it needs, with the first to load last.
func loadOrder(dependencies string, wanted []string) (order []string, err error) {
	lines := map[string][]string{}
	for line := range strings.Lines(dependencies) {
		file, needs, _ := strings.Cut(line, ":")
		name, _, _ := strings.Cut(path.Base(file), ".")
		lines[name] = append([]string{file}, strings.Fields(needs)...)
	}
	for _, name := range wanted {
		if lines[name] == nil {
			return nil, fmt.Errorf("the kernel has no module %s", name)
		}
		for _, file := range slices.Backward(lines[name]) {
			if !slices.Contains(order, file) {
				order = append(order, file)
			}
		}
	}
	return order, nil
}
