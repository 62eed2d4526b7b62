"""Disks of stock Debian hosts: containerd as Debian ships it, kubeadm and the kubelet."""

import shutil
from pathlib import Path

from lab import keys, machines, network, software
from lab.cache import cached, remove
from lab.commands import run

HOSTNAME = machines.FIRST.hostname
OVERLAY = Path(__file__).resolve().parent.parent / "overlay"
PACKAGES = [
    *("linux-image-amd64", "systemd-sysv", "udev", "dbus", "kmod", "procps", "iproute2"),
    *("iptables", "conntrack", "ethtool", "containerd", "runc", "containernetworking-plugins"),
    *("openssh-server", "ca-certificates", "grub-pc", "strace", "apparmor"),
]
# For a suite such as `trixie+firewalls`.
FURTHER = {
    "firewalls": ["firewalld", "ufw", "nftables", "network-manager"],
    "cloud": ["cloud-init", "curl", "sudo", "prometheus-node-exporter"],
    "rpm": ["rpm", "dnf", "zypper", "createrepo-c", "gpg", "gpg-agent"],
    "dnf": ["rpm", "dnf5"],
}
NOT_AT_BOOT = {"firewalls": ["firewalld", "NetworkManager"], "cloud": ["prometheus-node-exporter"]}


def debian_tree(suite: str) -> Path:
    """The tree of Debian's packages that a guest starts from."""
    release, _, more = suite.partition("+")
    return software.debian(f"root-{suite}", release, "minbase", PACKAGES + FURTHER.get(more, []))


def stock(suite: str) -> Path:
    """A folder with `disk.raw`, `kernel` and `initrd`."""
    debian, machine = debian_tree(suite), machines.current()
    copies = {
        "usr/bin/kubeadm": software.kubernetes("kubeadm"),
        "usr/bin/kubelet": software.kubernetes("kubelet"),
        "root/.ssh/authorized_keys": keys.folder() / "ssh.pub",
        "usr/local/share/ca-certificates/lab.crt": keys.folder() / "ca.crt",
    }
    texts = {
        "etc/hostname": f"{machine.hostname}\n",
        "etc/hosts": f"127.0.0.1 localhost\n{machine.address} {machine.hostname}\n",
        "etc/resolv.conf": f"nameserver {network.LAB_ADDRESS}\n",
        "etc/fstab": "/dev/vda / ext4 defaults 0 1\n",
        "etc/systemd/network/10-eth0.network": (
            "[Match]\nName=eth0\n\n"
            f"[Network]\nAddress={machine.address}/24\nGateway={network.LAB_ADDRESS}\n"
        ),
    }
    if machine != machines.FIRST:
        texts["etc/machine-id"] = "2" * 32 + "\n"
    for file in sorted(OVERLAY.rglob("*")):
        if file.is_file():
            texts[str(file.relative_to(OVERLAY))] = file.read_text()

    def build(folder: Path) -> None:
        root = folder / "root"
        run("cp", "--archive", debian, root)
        for path in copies | texts:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            # The host's resolv.conf, which mmdebstrap copies, may be a link out of the tree.
            (root / path).unlink(missing_ok=True)
        for path, source in copies.items():
            shutil.copy(source, root / path)
        for path, text in texts.items():
            (root / path).write_text(text)
        inside = ["chroot", str(root), "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
        run(*inside, "update-ca-certificates")
        run(*inside, "systemctl", "enable", "systemd-networkd", "kubelet")
        if more := NOT_AT_BOOT.get(suite.partition("+")[2]):
            run(*inside, "systemctl", "disable", *more)
        # They would all fire when a restored guest's clock jumps.
        timers = [timer.name for timer in root.glob("etc/systemd/system/timers.target.wants/*")]
        run(*inside, "systemctl", "disable", *timers)
        shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        shutil.copy(next(root.glob("boot/initrd.img-*")), folder / "initrd")
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "12G")
        remove(root)

    # The keys' path does not change when they are made anew.
    name = f"disk-{suite}{machine.suffix}"
    return cached(name, build, debian, copies, texts, keys.pin(keys.folder() / "ca.crt"))
