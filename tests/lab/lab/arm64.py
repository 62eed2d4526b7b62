"""An arm64 guest in place of the first, and nodeready built for it."""

import lzma
import os
import shlex
import shutil
from pathlib import Path

from lab import disks, guest, keys, machines, nodeready, qemu, software
from lab.cache import cached, remove
from lab.commands import Word, run

# Only unpacked, since this machine cannot run their scripts. `_finish` does what the guest needs.
PACKAGES = [
    *("base-files", "base-passwd", "dash", "coreutils", "findutils", "sed", "mount", "libc-bin"),
    *("linux-image-arm64", "busybox-static", "systemd-sysv", "udev", "dbus", "kmod", "procps"),
    *("iproute2", "iptables", "conntrack", "ethtool", "containerd", "runc", "openssh-server"),
]
SERVICES = ["ssh", "systemd-networkd", "containerd"]
INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /usr/lib/systemd/systemd
"""


def binary() -> Path:
    """By scripts/build, with Debian testing's compiler, which has a library for arm64."""
    if chosen := os.environ.get("NODEREADY_ARM64_BINARY"):
        return Path(chosen)
    packages = ["rustc", "libstd-rust-dev:arm64"]
    tree = software.debian("rustc", "forky", "extract", packages, "--architectures=amd64,arm64")
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    words = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    words += [tree / "usr/bin/rustc", f"--sysroot={tree}/usr"]
    wrapper = tree.parent / "rustc"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    wrapper.chmod(0o755)
    built = run("env", f"RUSTC={wrapper}", nodeready.BUILD, "--arch", "aarch64", timeout=2400)
    return Path(built.strip())


def start() -> None:
    image = _image()
    emulator = software.debian("qemu-arm", "trixie", "extract", ["qemu-system-arm"])
    arguments = ["console=ttyAMA0 quiet net.ifnames=0 mitigations=off", *guest.QUICK_ARGUMENTS]
    machine: list[Word] = [
        *qemu.program("qemu-system-aarch64", emulator),
        *("-machine", "virt", "-cpu", "cortex-a72", *qemu.devices()),
        *("-kernel", image / "kernel", "-initrd", image / "initrd"),
        *("-append", " ".join(arguments)),
    ]
    guest.stop()
    guest.boot(image, machine)
    guest.calm()


def _image() -> Path:
    debian = software.debian("root-arm64", "trixie", "extract", PACKAGES, "--architectures=arm64")
    texts = disks.identity() | {
        "etc/machine-id": "a" * 32 + "\n",
        "etc/ssh/sshd_config": "HostKey /etc/ssh/key\n",
        "root/.ssh/authorized_keys": (keys.folder() / "ssh.pub").read_text(),
    }

    def build(folder: Path) -> None:
        root = folder / "root"
        run("cp", "--archive", debian, root)
        disks.write_all(root, texts)
        _finish(root)
        kernel = next(root.glob("boot/vmlinuz-*"))
        shutil.copy(kernel, folder / "kernel")
        _initramfs(root, kernel.name.removeprefix("vmlinuz-"), folder)
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "12G")
        remove(root)

    return cached(f"disk-arm64{machines.current().suffix}", build, debian, texts, SERVICES, INIT)


def _finish(root: Path) -> None:
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    with (root / "etc/passwd").open("a") as users:
        users.write("sshd:*:900:65534::/run/sshd:/usr/sbin/nologin\n")
    run("sed", "-i", "s|/bin/bash|/bin/sh|", root / "etc/passwd")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "etc/ssh/key")
    wants = root / "etc/systemd/system/multi-user.target.wants"
    wants.mkdir(parents=True, exist_ok=True)
    for service in SERVICES:
        (wants / f"{service}.service").symlink_to(f"/usr/lib/systemd/system/{service}.service")
    for name in ("iptables", "iptables-save", "ip6tables", "ip6tables-save"):
        (root / "usr/sbin" / name).symlink_to("xtables-nft-multi")


def _initramfs(root: Path, release: str, folder: Path) -> None:
    """Busybox, with the modules for the disk."""
    run("depmod", "--basedir", root, release)
    tree = folder / "initramfs"
    for part in ("dev", "root"):
        (tree / part).mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    wanted = ["--show-depends", "--all", "virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
    lines = run("modprobe", "--dirname", root, "--set-version", release, *wanted).splitlines()
    modules = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))
    for number, module in enumerate(modules):
        (tree / f"{number:02}.ko").write_bytes(lzma.decompress(module.read_bytes()))
    pack = 'cd "$1"; find . | "$0" cpio -o -H newc >../initrd'
    run("sh", "-ec", pack, software.utility("bin/busybox"), tree)
    remove(tree)
