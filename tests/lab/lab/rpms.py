"""Signed rpm repositories of kubeadm and the kubelet, laid out as those of pkgs.k8s.io."""

from pathlib import Path

from lab import disks, files, software
from lab.cache import cached
from lab.commands import run

URL = f"{files.URL}/core:/stable:/v{{minor}}"
# The same, with another repository's key.
UNSIGNED_URL = f"{files.URL}/unsigned/v{{minor}}"
RELEASE = "150500.1.1"
UNITS = {
    "kubelet": "usr/lib/systemd/system/kubelet.service",
    "kubeadm": "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
}
SPEC = """\
%global __os_install_post %nil
%global _binary_payload w1.zstdio
%global _build_id_links none
Name: {name}
Version: {version}
Release: {release}
Summary: {name}
License: Apache-2.0
AutoReq: no
%description
%install
cp -a /mnt/{name}-{version}/. %buildroot
%files
{files}
"""
PUBLISH = """
cd /mnt
export HOME=/tmp
gpg --batch --passphrase= --quick-generate-key lab rsa2048 sign never
rpmbuild -bb --quiet --define '_rpmdir /mnt/rpm' *.spec
rpmsign --addsign --define '_gpg_name lab' rpm/*/*.rpm
createrepo_c --quiet rpm
gpg --armor --export >rpm/repodata/repomd.xml.key
gpg --armor --detach-sign rpm/repodata/repomd.xml
gpgconf --kill gpg-agent
"""


def series(version: str) -> str:
    return version.rpartition(".")[0]


def repositories() -> files.Files:
    found = {}
    earlier, later = _repository(software.EARLIER), _repository(software.KUBERNETES)
    for version, folder in ((software.EARLIER, earlier), (software.KUBERNETES, later)):
        for file in filter(Path.is_file, folder.rglob("*")):
            place = f"v{series(version)}/rpm/{file.relative_to(folder)}"
            found[f"core:/stable:/{place}"] = found[f"unsigned/{place}"] = file
    key = "repodata/repomd.xml.key"
    return found | {f"unsigned/v{series(software.EARLIER)}/rpm/{key}": later / key}


def _repository(version: str) -> Path:
    """Beside the real packages lie empty ones of a later version, for routine upgrades."""
    programs = {name: software.kubernetes(name, version) for name in UNITS}
    units = {name: (disks.OVERLAY / unit).read_text() for name, unit in UNITS.items()}

    def build(folder: Path) -> None:
        for name, unit in UNITS.items():
            run("install", "-D", programs[name], folder / f"{name}-{version}/usr/bin/{name}")
            run("install", "-Dm644", disks.OVERLAY / unit, folder / f"{name}-{version}/{unit}")
            contents = {version: f"/usr/bin/{name}\n/{unit}", f"{series(version)}.99": ""}
            for own, listed in contents.items():
                (folder / f"{name}-{own}").mkdir(exist_ok=True)
                spec = SPEC.format(name=name, version=own, release=RELEASE, files=listed)
                (folder / f"{name}-{own}.spec").write_text(spec)
        with_rpms_tools(folder, PUBLISH)

    return cached(f"rpm-{version}", build, programs, units, SPEC, PUBLISH) / "rpm"


def with_rpms_tools(folder: Path, script: str) -> None:
    """Runs a script in the tree of the guest that has them, with the folder at /mnt."""
    enter = """mount --bind "$1" "$2/mnt"; mount --rbind /dev "$2/dev"
        mount -t tmpfs none "$2/tmp"; chroot "$2" env -i PATH=/usr/bin sh -ec "$3" """
    tools = disks.debian_tree("trixie+rpm")
    run("unshare", "--mount", "sh", "-ec", enter, "enter", folder, tools, script)
