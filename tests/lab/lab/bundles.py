"""Bundles, made on the lab's host, which has no container runtime."""

from pathlib import Path

from lab import (
    files,
    gpu,
    images,
    keys,
    network,
    nodeready,
    packages,
    registry,
    releases,
    rpms,
    software,
)
from lab.cache import RUN, cached, remove
from lab.commands import run

PATH = "/srv/bundle"
TOOLKIT = "1.20.0"
# Each needs the one before it.
PACKAGES = [
    *("libnvidia-container1", "libnvidia-container-tools"),
    *("nvidia-container-toolkit-base", "nvidia-container-toolkit"),
]


def make(served: files.Files, profile: str = "kubeadm") -> Path:
    folder = RUN / "bundle"
    remove(folder)
    with files.serving(served):
        run(
            *network.inside(*releases.with_versions(), f"SSL_CERT_FILE={keys.folder() / 'ca.crt'}"),
            *(nodeready.binary(), "bundle", folder, "--profile", profile),
            *("--kubernetes-version", software.KUBERNETES, "--download-mirror", releases.URL),
            *("--image-repository", registry.ADDRESS, "--image", registry.reference(images.CNI)),
        )
    return folder


def with_the_toolkit() -> Path:
    """With stand-in packages, packed as NVIDIA's release has them. Its other programs are empty."""
    empty = {
        path: releases.sha256(b"").encode() * ("sha256" in path) for path in releases.for_kubeadm()
    }
    release = f"mirror/github.com/NVIDIA/nvidia-container-toolkit/releases/download/v{TOOLKIT}"
    archives = {f"{release}/{file.name}": file for file in _toolkit().glob("*.tar.gz")}
    sums = [f"{releases.sha256(file)}  release/{file.name}\n" for file in archives.values()]
    listed = {f"{release}/nvidia-container-toolkit_{TOOLKIT}_checksums.txt": "".join(sums).encode()}
    return make({**empty, **archives, **listed}, "kubeadm,gpu")


def _toolkit() -> Path:
    def build(folder: Path) -> None:
        for needed, name in zip(["", *PACKAGES], PACKAGES, strict=False):
            tree, own = folder / f"{name}-{TOOLKIT}", gpu.TOOLKIT if name.endswith("base") else {}
            tree.mkdir()
            for path, script in own.items():
                run("install", "-D", "/dev/stdin", tree / path[1:], stdin=script)
            spec = rpms.SPEC.format(name=name, version=TOOLKIT, release=1, files="\n".join(own))
            (folder / f"{name}.spec").write_text(f"Requires: {needed}\n" * bool(needed) + spec)
            run("cp", "--archive", tree, folder / name)
            packages.pack(folder / name, {"Version": f"{TOOLKIT}-1", "Depends": needed})
        rpms.with_rpms_tools(folder, "cd /mnt; rpmbuild -bb --quiet --define '_rpmdir /mnt' *.spec")
        for kind, pattern in {"deb_amd64": "*.deb", "rpm_x86_64": "x86_64/*.rpm"}.items():
            archive = folder / f"nvidia-container-toolkit_{TOOLKIT}_{kind}.tar.gz"
            members = (file.relative_to(folder.parent) for file in folder.glob(pattern))
            run("tar", "-czf", archive, "-C", folder.parent, *members)

    return cached("toolkit-release", build, gpu.TOOLKIT, PACKAGES, rpms.SPEC)
