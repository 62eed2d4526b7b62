"""The third-party programs of the lab, from conda-forge and Debian."""

import shutil
from pathlib import Path

from lab.cache import cached
from lab.commands import LabError, run

KUBERNETES = "1.34.3"
# The one that upgrades start from.
EARLIER = "1.33.4"
NON_FREE = "--components=main,contrib,non-free,non-free-firmware"
CONDA_PACKAGES = [
    *(f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")),
    "etcd=3.4.16",
]


def kubernetes(program: str, version: str = KUBERNETES) -> Path:
    """The path of etcd, or of one of Kubernetes' programs."""
    if version == KUBERNETES:
        return conda("kubernetes", CONDA_PACKAGES) / program
    part = "node" if program in ("kubeadm", "kubelet", "kube-proxy") else "server"
    return conda(f"kubernetes-{part}-{version}", [f"kubernetes-{part}={version}"]) / program


def conda(name: str, packages: list[str]) -> Path:
    """The folder with the programs of these packages."""

    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise LabError("micromamba is not installed; the lab gets Kubernetes with it")
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", folder / "env", *channel, *packages)

    return cached(name, build, packages) / "env/bin"


def debian(name: str, suite: str, variant: str, packages: list[str], *options: str) -> Path:
    """A tree of Debian packages: installed (`minbase`), or only unpacked (`extract`)."""

    def build(folder: Path) -> None:
        run(
            # In a mount namespace of its own, a killed mmdebstrap leaves nothing mounted.
            *("unshare", "--mount", "mmdebstrap", f"--variant={variant}"),
            # A mirror's copy of testing may be past its one week; its signature is still checked.
            '--aptopt=Acquire::Check-Valid-Until "false"',
            '--aptopt=Acquire::Retries "3"',
            f"--include={','.join(packages)}",
            *options,
            *(suite, folder / "root"),
            timeout=1800,
        )

    return cached(name, build, suite, variant, packages, *options) / "root"


def utility(path: str) -> Path:
    """A file of the registry, busybox or the CNI plugins.

    They are unpacked, not installed, so that the host gains no service and no user.
    """
    packages = ["docker-registry", "busybox-static", "containernetworking-plugins"]
    return debian("utilities", "bookworm", "extract", packages) / path
