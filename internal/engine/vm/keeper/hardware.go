package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
	"lull/internal/engine/vm/kit"
	"lull/internal/engine/vm/wire"
)

// QEMU's descriptors, after the standard three.
const (
	monitorFD = iota + 3
	wireFD
	serialFD
	ethernetFD
)

// kernelOptions have a panic end QEMU, and keep the kernel from taking a pause for a fault.
const kernelOptions = "console=ttyS0 panic=-1 reboot=t pci=off nowatchdog rcupdate.rcu_cpu_stall_suppress=1 tsc=reliable no_timer_check " +
	"printk.time=1 audit=0 cryptomgr.notests net.ifnames=0 lsm=landlock,yama,bpf psi=0 transparent_hugepage=madvise"

// arguments describes the machine. Saved memory wakes on the keeper and the kit that saved it, so
// it always finds the same one.
func arguments(vm *control.VM, boots bool) []string {
	accelerator := vm.Accel
	if accelerator == control.TCG {
		accelerator += ",tb-size=128"
	}
	args := []string{
		"qemu", "-S", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", "microvm,memory-backend=ram,acpi=on,rtc=on,pcie=off,usb=off,suppress-vmdesc=on,dump-guest-core=off",
		// With SeaBIOS, the initrd would overwrite the ACPI tables.
		"-bios", "qboot.rom", "-accel", accelerator, "-cpu", "max,la57=off", "-smp", strconv.Itoa(vm.CPUs),
		// Mapped privately, the file changes only by a save, and where the guest frees memory.
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=/%s,share=off,merge=off", vm.RAMMiB, control.RAMFile),
		"-global", "migration.send-configuration=off", "-global", "migration.store-global-state=off", "-global", "migration.announce-rounds=0",
		"-global", "virtio-mmio.force-legacy=off",
		"-chardev", fmt.Sprint("socket,id=monitor,fd=", monitorFD), "-mon", "monitor,mode=control",
		"-chardev", fmt.Sprint("socket,id=serial,fd=", serialFD), "-serial", "chardev:serial",
		"-chardev", fmt.Sprint("socket,id=wire,fd=", wireFD), "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=wire,nr=1",
		"-netdev", fmt.Sprint("dgram,id=ethernet,local.type=fd,local.str=", ethernetFD),
		"-device", fmt.Sprintf("virtio-net-device,netdev=ethernet,mac=%s,host_mtu=%d", net.HardwareAddr(vm.Network.MAC), vm.Network.MTU),
		"-device", "virtio-balloon-device,free-page-reporting=on",
		"-blockdev", "file,node-name=tools,read-only=on,locking=off,filename=/" + kit.Tools,
		"-device", "virtio-blk-device,drive=tools,serial=" + wire.ToolsDisk,
	}
	for _, disk := range []struct{ name, serial string }{{control.RootDisk, wire.RootDisk}, {control.StateDisk, wire.StateDisk}} {
		args = append(args,
			"-blockdev", fmt.Sprintf("file,node-name=%s-base,read-only=on,locking=off,filename=/%[1]s%s", disk.name, control.BaseSuffix),
			"-blockdev", fmt.Sprintf("qcow2,node-name=%s,backing=%[1]s-base,discard=unmap,file.driver=file,file.locking=off,file.filename=/%[1]s%s", disk.name, control.DiskSuffix),
			// On a full store the machine waits, where an error would cost it writes that it had taken.
			"-device", fmt.Sprintf("virtio-blk-device,drive=%s,serial=%s,werror=enospc", disk.name, disk.serial))
	}
	if boots {
		args = append(args, "-kernel", "/"+kit.Kernel, "-initrd", "/"+control.InitrdFile, "-append", fmt.Sprint(kernelOptions, " tsc_early_khz=", counterKHz()))
	} else {
		args = append(args, "-incoming", "defer")
	}
	return args
}

// exchangeDir is the one place where QEMU can make a file.
const exchangeDir = "/exchange"

// enterRoot leaves in view only QEMU and the files of one machine.
func enterRoot(dir string, vm *control.VM, boots bool) error {
	const readOnly, data = unix.MOUNT_ATTR_RDONLY, unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_NODEV
	parts := map[string]uint64{
		filepath.Join(vm.Kit, kit.Programs): readOnly | unix.MOUNT_ATTR_NODEV, filepath.Join(vm.Kit, kit.Tools): readOnly | data,
		filepath.Join(dir, control.RAMFile): data,
	}
	for _, disk := range []string{control.RootDisk, control.StateDisk} {
		parts[filepath.Join(dir, disk+control.DiskSuffix)], parts[filepath.Join(dir, disk+control.BaseSuffix)] = data, readOnly|data
	}
	if boots {
		parts[filepath.Join(vm.Kit, kit.Kernel)], parts[filepath.Join(dir, control.InitrdFile)] = readOnly|data, readOnly|data
	}
	if vm.Accel == control.KVM {
		parts["/dev/kvm"] = unix.MOUNT_ATTR_NOEXEC
	}
	trees := map[string]int{}
	defer func() {
		for _, tree := range trees {
			_ = unix.Close(tree)
		}
	}()
	for path, attributes := range parts {
		tree, err := control.DetachedTree(unix.AT_FDCWD, path, 0)
		if err != nil {
			return err
		}
		name := filepath.Base(path)
		if path == "/dev/kvm" {
			name = path[1:]
		}
		trees[name] = tree
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID}); err != nil {
			return &os.PathError{Op: "mount_setattr", Path: path, Err: err}
		}
	}
	exchange, err := control.Mount("tmpfs", data, "size", "32m", "nr_inodes", "8")
	if err != nil {
		return err
	}
	trees[exchangeDir[1:]] = exchange
	root, err := keeping.NewRoot(data)
	if err != nil {
		return err
	}
	err = errors.Join(unix.Mkdirat(root, "dev", 0o755), unix.Symlinkat("usr/lib", root, "lib"), unix.Symlinkat("usr/lib64", root, "lib64"))
	for name, tree := range trees {
		if name == kit.Programs || tree == exchange {
			err = errors.Join(err, unix.Mkdirat(root, name, 0o755))
		} else {
			err = errors.Join(err, unix.Mknodat(root, name, unix.S_IFREG, 0))
		}
		err = errors.Join(err, unix.MoveMount(tree, "", root, name, unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
	if err = errors.Join(err, unix.MountSetattr(root, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly})); err != nil {
		return fmt.Errorf("make QEMU's root: %w", err)
	}
	return keeping.Pivot(root)
}
