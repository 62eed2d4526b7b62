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
    "system": [
        *("dracut", "systemd-boot", "dosfstools", "fdisk", "extlinux", "u-boot-menu", "tuned"),
        *("fapolicyd", "dphys-swapfile", "selinux-policy-default"),
    ],
    "openrc": ["openrc", "sysvinit-core", "initscripts", "ifupdown", "systemd-sysv-"],
    # The second kernel has no headers, so DKMS builds nothing for it.
    "dkms": ["nvidia-kernel-dkms", "linux-headers-amd64", "linux-image-cloud-amd64", "nvidia-smi"],
}
# What is run in its tree last.
FINISH = {
    "firewalls": "systemctl disable firewalld NetworkManager",
    "cloud": "systemctl disable prometheus-node-exporter",
    "system": """
        systemctl disable tuned fapolicyd dphys-swapfile
        setfiles -F -m /etc/selinux/default/contexts/files/file_contexts /
    """,
    "openrc": """
        sed -i 's/1$/0/' /etc/fstab
        chmod +x /etc/init.d/containerd /etc/init.d/kubelet
        for name in containerd kubelet; do ln -s /etc/init.d/$name /etc/runlevels/default; done
    """,
}


def debian_tree(suite: str) -> Path:
    """The tree of Debian's packages that a guest starts from."""
    release, _, more = suite.partition("+")
    further = FURTHER.get(more, [])
    packages = [name for name in PACKAGES if f"{name}-" not in further] + further
    options = [software.NON_FREE] if more == "dkms" else []
    return software.debian(f"root-{suite}", release, "minbase", packages, *options)


def identity() -> dict[str, str]:
    """The files with the guest's name, address and disk."""
    machine = machines.current()
    return {
        "etc/hostname": f"{machine.hostname}\n",
        "etc/hosts": f"127.0.0.1 localhost\n{machine.address} {machine.hostname}\n",
        "etc/resolv.conf": f"nameserver {network.LAB_ADDRESS}\n",
        "etc/fstab": "/dev/vda / ext4 defaults 0 1\n",
        "etc/systemd/network/10-eth0.network": (
            "[Match]\nName=eth0\n\n"
            f"[Network]\nAddress={machine.address}/24\nGateway={network.LAB_ADDRESS}\n"
        ),
    }


def write_all(root: Path, texts: dict[str, str]) -> None:
    for path, text in texts.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        # The host's resolv.conf, which mmdebstrap copies, may be a link out of the tree.
        (root / path).unlink(missing_ok=True)
        (root / path).write_text(text)


def stock(suite: str) -> Path:
    """A folder with `disk.raw`, `kernel` and `initrd`."""
    debian, machine = debian_tree(suite), machines.current()
    copies = {
        "usr/bin/kubeadm": software.kubernetes("kubeadm"),
        "usr/bin/kubelet": software.kubernetes("kubelet"),
        "root/.ssh/authorized_keys": keys.folder() / "ssh.pub",
        "usr/local/share/ca-certificates/lab.crt": keys.folder() / "ca.crt",
    }
    texts = identity()
    if machine != machines.FIRST:
        texts["etc/machine-id"] = "2" * 32 + "\n"
    more = suite.partition("+")[2]
    overlay, finish = OVERLAY, FINISH.get(more, "")
    if more == "openrc":
        overlay = OVERLAY.with_name("openrc")
        texts["etc/network/interfaces"] = (
            "auto lo eth0\niface lo inet loopback\niface eth0 inet static\n"
            f"  address {machine.address}/24\n  gateway {network.LAB_ADDRESS}\n"
        )
    for file in sorted(overlay.rglob("*")):
        if file.is_file():
            texts[str(file.relative_to(overlay))] = file.read_text()

    def build(folder: Path) -> None:
        root = folder / "root"
        run("cp", "--archive", debian, root)
        write_all(root, texts)
        for path, source in copies.items():
            run("install", "-D", f"--mode={source.stat().st_mode & 0o777:o}", source, root / path)
        inside = ["chroot", str(root), "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
        run(*inside, "update-ca-certificates")
        if more != "openrc":
            run(*inside, "systemctl", "enable", "systemd-networkd", "kubelet")
            # They would all fire when a restored guest's clock jumps.
            timers = root.glob("etc/systemd/system/timers.target.wants/*")
            run(*inside, "systemctl", "disable", *(timer.name for timer in timers))
        run(*inside, "sh", "-ec", finish)
        # Of two kernels, the plain one.
        shutil.copy(min(root.glob("boot/vmlinuz-*")), folder / "kernel")
        shutil.copy(min(root.glob("boot/initrd.img-*")), folder / "initrd")
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "12G")
        remove(root)

    # The keys' path does not change when they are made anew.
    name = f"disk-{suite}{machine.suffix}"
    pin = keys.pin(keys.folder() / "ca.crt")
    return cached(name, build, debian, copies, texts, pin, finish)
