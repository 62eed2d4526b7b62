"""Two signed apt repositories: one stands in for Debian's, and one for Kubernetes'."""

import hashlib
import shutil
import tempfile
from email.utils import formatdate
from pathlib import Path

from lab import disks, files, guest, software
from lab.cache import cached
from lab.commands import Word, run

RUNTIME = ["containerd", "runc", "containernetworking-plugins"]
KUBERNETES_URL = f"{files.URL}/kubernetes"
KUBERNETES_VERSION = f"{software.KUBERNETES}-1.1"
# Empty packages, which apt prefers unless it is told the cluster's version.
NEWER_VERSION = f"{software.KUBERNETES.rpartition('.')[0]}.99-1.1"
SERIES_URL = f"{files.URL}/series/v{{minor}}"
# The same, with another repository's key.
UNSIGNED_URL = f"{files.URL}/unsigned/v{{minor}}"
# A release whose kubelet does not start.
BROKEN = f"{software.KUBERNETES.rpartition('.')[0]}.50"
BROKEN_KUBELET = f"""#!/bin/sh
[ "$1" != --version ] || exec echo Kubernetes v{BROKEN}
echo 'E0310 09:00:00.1 1 run.go:72] "command failed" err="failed to run Kubelet: a bad build"' >&2
exit 1
"""


def repositories() -> files.Files:
    kubernetes = _kubernetes("apt-kubernetes", [software.KUBERNETES])
    folders = {"debian": _debian(), "kubernetes/deb": kubernetes}
    return {
        f"{place}/{file.name}": file
        for place, folder in folders.items()
        for file in folder.iterdir()
    }


def replace_debians_sources() -> None:
    key = "/usr/share/keyrings/lab.asc"
    guest.write(key, (_debian() / "Release.key").read_bytes())
    guest.write("/etc/apt/sources.list", f"deb [signed-by={key}] {files.URL}/debian/ /\n")


def kubectl_repository() -> files.Files:
    """Upstream has kubectl beside kubeadm. Only the tutorial needs it, so here it lies apart."""
    return {f"tools/{file.name}": file for file in _kubectl().iterdir()}


def add_kubectl_source() -> None:
    key = "/usr/share/keyrings/lab-tools.asc"
    guest.write(key, (_kubectl() / "Release.key").read_bytes())
    source = f"deb [signed-by={key}] {files.URL}/tools/ /\n"
    guest.write("/etc/apt/sources.list.d/lab-tools.list", source)


def _kubectl() -> Path:
    program = software.kubernetes("kubectl")

    def build(folder: Path) -> None:
        run("install", "-D", program, folder / "kubectl/usr/bin/kubectl")
        pack(folder / "kubectl", {"Version": KUBERNETES_VERSION})
        publish(folder)

    return cached("apt-kubectl", build, program, KUBERNETES_VERSION)


def debians_version(package: str) -> str:
    return _query("--show", "--showformat=${Version}", package)


def _debian() -> Path:
    """Debian's packages, packed again from the guest's tree: xz is slow under emulation."""
    debian = disks.debian_tree("trixie")

    def build(folder: Path) -> None:
        for package in RUNTIME:
            tree = folder / package
            (tree / "DEBIAN").mkdir(parents=True)
            for path in _query("--listfiles", package).splitlines():
                source, copy = debian / path[1:], tree / path[1:]
                if source.is_dir() and not source.is_symlink():
                    copy.mkdir(exist_ok=True)
                else:
                    shutil.copy2(source, copy, follow_symlinks=False)
            for file in debian.glob(f"var/lib/dpkg/info/{package}.*"):
                if file.suffix != ".list":
                    shutil.copy(file, tree / "DEBIAN" / file.suffix[1:])
            names = ("Version", "Depends", "Recommends")
            fields = {each: _query("-Wf", f"${{{each}}}", package) for each in names}
            pack(tree, fields)
        publish(folder)

    return cached("apt-debian", build, debian, RUNTIME)


def series() -> files.Files:
    """A repository for each minor version, as upstream has them, at SERIES_URL."""
    releases = [[software.EARLIER], [software.KUBERNETES, BROKEN]]
    found = {}
    for versions in releases:
        folder = f"v{versions[0].rpartition('.')[0]}/deb"
        for file in _kubernetes(f"apt-kubernetes-{versions[0]}", versions).iterdir():
            found[f"series/{folder}/{file.name}"] = found[f"unsigned/{folder}/{file.name}"] = file
        found[f"unsigned/{folder}/Release.key"] = _debian() / "Release.key"
    return found


def _kubernetes(name: str, versions: list[str]) -> Path:
    units = Path("usr/lib/systemd/system")
    contents = {
        "kubelet": units / "kubelet.service",
        "kubeadm": units / "kubelet.service.d/10-kubeadm.conf",
    }
    real = {version: software.KUBERNETES if version == BROKEN else version for version in versions}
    programs = {
        (package, version): software.kubernetes(package, real[version])
        for package in contents
        for version in versions
    }
    texts = {package: (disks.OVERLAY / unit).read_text() for package, unit in contents.items()}

    def build(folder: Path) -> None:
        for (package, version), program in programs.items():
            tree, unit = folder / package, contents[package]
            if version == software.KUBERNETES:
                pack(tree, {"Version": NEWER_VERSION})
            for part in (unit.parent, "usr/bin"):
                (tree / part).mkdir(parents=True)
            (tree / unit).write_text(texts[package])
            run("install", program, tree / "usr/bin")
            if (package, version) == ("kubelet", BROKEN):
                (tree / "usr/bin/kubelet").write_text(BROKEN_KUBELET)
            pack(tree, {"Version": f"{version}-1.1"})
        publish(folder)

    return cached(name, build, programs, texts, NEWER_VERSION, BROKEN_KUBELET)


def _query(*words: str) -> str:
    return run("dpkg-query", f"--admindir={disks.debian_tree('trixie')}/var/lib/dpkg", *words)


def pack(tree: Path, fields: dict[str, str]) -> None:
    """Turns a tree into a package of the same name, beside it."""
    control = {"Package": tree.name, "Architecture": "amd64", "Maintainer": "nodeready lab"}
    control |= fields | {"Description": tree.name}
    (tree / "DEBIAN").mkdir(parents=True, exist_ok=True)
    lines = (f"{name}: {value}\n" for name, value in control.items() if value)
    (tree / "DEBIAN/control").write_text("".join(lines))
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z1", "--build", tree, tree.parent)
    shutil.rmtree(tree)


def publish(folder: Path) -> None:
    """Makes a folder of packages a flat repository, signed by a key of its own."""

    def sha256(file: Path) -> str:
        return hashlib.sha256(file.read_bytes()).hexdigest()

    index = folder / "Packages"
    index.write_text(
        "".join(
            f"{run('dpkg-deb', '--field', deb)}Filename: {deb.name}\n"
            f"Size: {deb.stat().st_size}\nSHA256: {sha256(deb)}\n\n"
            for deb in sorted(folder.glob("*.deb"))
        )
    )
    release = (
        f"Date: {formatdate(usegmt=True)}\nArchitectures: amd64\n"
        f"SHA256:\n {sha256(index)} {index.stat().st_size} Packages\n"
    )
    with tempfile.TemporaryDirectory() as home:
        gpg: list[Word] = ["gpg", "--homedir", home, "--batch", "--armor", "--passphrase="]
        try:
            run(*gpg, "--quick-generate-key", "nodeready lab", "ed25519", "sign", "never")
            (folder / "Release.key").write_text(run(*gpg, "--export"))
            (folder / "InRelease").write_text(run(*gpg, "--clearsign", stdin=release))
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
