"""Measures how `check` grows with a host, and what it costs to refuse too much input."""

import gzip
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from lab import nodeready

MIB = 1 << 20
# Half of its lines are known ones, and each names another pod.
LOG = """\
Dec 25 07:00:00 a kubelet[1]: "command failed" err="running with swap on is not supported"
Dec 25 07:00:00 a kubelet[1]: back-off 10s restarting failed container=a pod={pod}_b({pod})
Dec 25 07:00:00 a kubelet[1]: "Unable to read config path" path="/etc/kubernetes/manifests"
Dec 25 07:00:00 a containerd[2]: level=info msg="StartContainer returns successfully"
"""


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def plant(tree: Path, scale: int) -> Path:
    """At scale 10: 50,000 mounts, 5,000 links, and 1,000 drop-ins of each of three kinds."""
    mounts = (
        f"{n + 9} 1 0:{n} / /var/lib/kubelet/pods/{n} rw - tmpfs tmpfs rw\n"
        for n in range(5000 * scale)
    )
    write(
        tree / "proc/1/mountinfo", "1 0 8:1 / / rw shared:1 - ext4 /dev/vda rw\n" + "".join(mounts)
    )
    write(tree / "proc/sys/net/ipv4/ip_forward", "0\n")
    for number in range(500 * scale):
        write(tree / f"sys/class/net/veth{number}/mtu", "1500\n")
        for key in ("forwarding", "rp_filter", "arp_filter", "arp_ignore"):
            write(tree / f"proc/sys/net/ipv4/conf/veth{number}/{key}", "1\n")
    for number in range(100 * scale):
        write(tree / f"etc/sysctl.d/{number}.conf", f"net.ipv4.conf.veth{number}.rp_filter = 1\n")
        write(tree / f"etc/modprobe.d/{number}.conf", f"blacklist module{number}\n")
        write(
            tree / f"etc/containerd/conf.d/{number}.toml", 'version = 2\n[debug]\nlevel = "info"\n'
        )
    write(
        tree / "etc/containerd/config.toml",
        'version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]\n',
    )
    write(tree / "var/lib/dpkg/status", "Package: containerd\nVersion: 1.7.24\n")
    write(tree / "usr/bin/containerd", "")
    (tree / "usr/bin/containerd").chmod(0o755)
    return tree


def measure(title: str, *words: str | Path, expect: str = "", command: str = "check") -> float:
    """Prints the median time and the peak memory of three runs."""
    seconds, peaks = [], []
    for _ in range(3):
        with tempfile.TemporaryFile("w+") as output:
            started = time.monotonic()
            child = subprocess.Popen(
                [nodeready.binary(), command, "--format", "json", *words], stdout=output
            )
            peaks.append(os.wait4(child.pid, 0)[2].ru_maxrss / 1024)
            seconds.append(time.monotonic() - started)
            output.seek(0)
            if expect and not any(expect in line for line in output):
                raise SystemExit(f"{title}: the report does not say {expect}")
    print(f"{title:32}{statistics.median(seconds):7.2f} s{max(peaks):7.0f} MiB")
    return statistics.median(seconds)


def main(folder: Path) -> None:
    small, large = (
        measure(f"a host of scale {scale}", "--root", plant(folder / str(scale), scale))
        for scale in (1, 10)
    )
    print(f"ten times the host takes {large / small:.1f} times as long")

    tree = plant(folder / "huge", 0)
    os.truncate(tree / "etc/containerd/config.toml", 1024 * MIB)
    measure("a config of 1 GiB", "--root", tree, expect="larger than")

    tree = plant(folder / "bomb", 0)
    write(tree / "proc/sys/kernel/osrelease", "6.12.0\n")
    with gzip.open(tree / "proc/config.gz", "wb") as config:
        for _ in range(1024):
            config.write(bytes(MIB))
    measure(
        "a kernel config of 1 GiB, packed", "--root", tree, "--only", "kernel.config", expect="MiB"
    )

    with (folder / "log").open("w") as log:
        while log.tell() < 1024 * MIB:
            log.writelines(LOG.format(pod=f"{log.tell()}-{n}") for n in range(1000))
    measure("a log of 1 GiB", "--log", folder / "log", command="diagnose", expect="swap is on")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
