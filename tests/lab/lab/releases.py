"""The upstream projects' release files, laid out as a mirror of their sites.

containerd, runc and the CNI plugins are Debian's builds, under upstream's names.
"""

import hashlib
import re
import tarfile
from pathlib import Path

from lab import disks, files, packages, software
from lab.cache import cached

URL = f"{files.URL}/mirror"
CONTAINERD = ("containerd", "containerd-shim-runc-v2", "ctr")
PLUGINS = ("bridge", "host-local", "loopback", "portmap")


def with_versions() -> list[str]:
    """What to run nodeready under, for it to ask for the versions that are served."""
    debian = {"CONTAINERD": "containerd", "RUNC": "runc", "CNI": "containernetworking-plugins"}
    return ["env", *(f"NODEREADY_{key}_VERSION={_version(name)}" for key, name in debian.items())]


def for_kubeadm() -> dict[str, Path | bytes]:
    debian = disks.debian_tree("trixie")
    containerd, runc, cni = map(_version, packages.RUNTIME)
    found: dict[str, Path | bytes] = {}
    for program in ("kubeadm", "kubelet"):
        path = f"mirror/dl.k8s.io/release/v{software.KUBERNETES}/bin/linux/amd64/{program}"
        found[path] = software.kubernetes(program)
        found[f"{path}.sha256"] = sha256(found[path]).encode()

    name = f"containerd-static-{containerd}-linux-amd64.tar.gz"
    archive = _archive("containerd", {f"bin/{one}": debian / "usr/bin" / one for one in CONTAINERD})
    found |= on_github("containerd/containerd", containerd, name, archive, f"{name}.sha256sum")

    name = f"cni-plugins-linux-amd64-v{cni}.tgz"
    archive = _archive("cni", {f"./{one}": debian / "usr/lib/cni" / one for one in PLUGINS})
    found |= on_github("containernetworking/plugins", cni, name, archive, f"{name}.sha256")

    binary = debian / "usr/sbin/runc"
    return found | on_github("opencontainers/runc", runc, "runc.amd64", binary, "runc.sha256sum")


def on_github(
    project: str, version: str, name: str, file: Path, sums: str
) -> dict[str, Path | bytes]:
    """A release's file, and the list of checksums beside it."""
    release = f"mirror/github.com/{project}/releases/download/v{version}"
    return {f"{release}/{name}": file, f"{release}/{sums}": f"{sha256(file)}  {name}\n".encode()}


def sha256(file: Path | bytes) -> str:
    return hashlib.sha256(files.read(file)).hexdigest()


def _version(package: str) -> str:
    return re.split(r"[^\d.]", packages.debians_version(package))[0]


def _archive(name: str, members: dict[str, Path]) -> Path:
    def build(folder: Path) -> None:
        with tarfile.open(folder / "release.tar.gz", "w:gz", compresslevel=1) as archive:
            for path, source in members.items():
                archive.add(source, path)

    return cached(f"release-{name}", build, members) / "release.tar.gz"
