package kit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const debianFormatDefaults = "etc/mke2fs.conf"

var (
	// glibc opens libgcc_s when a thread exits early.
	hostPrograms = []string{QEMU[1:], mke2fs, debugfs, libraries + "/libgcc_s.so.1"}
	firmware     = []string{
		"usr/share/seabios/bios-microvm.bin", "usr/share/qemu/qboot.rom", "usr/share/qemu/pvh.bin",
		"usr/share/qemu/linuxboot_dma.bin", "usr/share/qemu/kvmvapic.bin",
	}
)

// assemble fills k from the packages' files. It needs a scratch folder.
func (k Kit) assemble(ctx context.Context, packages tree, scratch string) error {
	own, tools := tree(k), tree(scratch)
	if err := own.install(packages, hostPrograms...); err != nil {
		return err
	}
	copies := map[string]string{formatDefaults: debianFormatDefaults}
	for _, name := range firmware {
		copies[name] = name
	}
	for to, from := range copies {
		data, err := packages.read(from)
		if err := errors.Join(err, own.write(to, data, 0o644)); err != nil {
			return err
		}
	}
	release, err := k.addKernel(packages)
	if err != nil {
		return err
	}
	if err := gatherTools(ctx, tools, packages, release); err != nil {
		return err
	}
	if err := k.addDrivers(tree(tools.path(path.Join(modules, release)))); err != nil {
		return err
	}
	if err := k.makeTools(ctx, tools.path("usr")); err != nil {
		return err
	}
	if err := k.makeEmpty(ctx); err != nil {
		return err
	}
	banner, err := run(own.command(ctx, QEMU[1:], filepath.Base(QEMU), "--version"))
	if err != nil {
		return err
	}
	version := regexp.MustCompile(`\d+(\.\d+)+`)
	return own.write(aboutFile, fmt.Appendf(nil, "QEMU %s, Linux %s", version.FindString(banner), version.FindString(release)), 0o644)
}

// gatherTools lays out the root of the guest's init. It takes the modules away from packages.
func gatherTools(ctx context.Context, tools, packages tree, release string) error {
	if err := tools.install(packages, kmod, e2fsck, libraries+"/liblzma.so.5"); err != nil {
		return err
	}
	err := errors.Join(tools.link("usr/sbin/modprobe", "../bin/kmod"), tools.link("lib", "usr/lib"), os.Rename(packages.path(modules), tools.path(modules)))
	if err != nil {
		return err
	}
	// depmod succeeds even if it cannot read a module, or write an index.
	complaints, err := run(tools.command(ctx, kmod, "depmod", "--basedir", ".", "--config", os.DevNull, release))
	if strings.Contains(complaints, "ERROR") {
		return errors.New(strings.TrimSpace(complaints))
	}
	return err
}
