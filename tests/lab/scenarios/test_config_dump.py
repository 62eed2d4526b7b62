"""containerd's configs, as `fix` leaves them, against real containerd's `config dump`.

No guest is needed: each containerd runs in its Debian tree. `NODEREADY_TREES` may name a folder of
further hosts, each of which is tried with the containerd of its own major version.
"""

import json
import os
import random
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

import pytest

from lab import commands, disks, nodeready

pytestmark = [
    pytest.mark.extended,
    pytest.mark.parametrize("suite", ["bookworm", "trixie", "forky"]),
]

GRPC, RUNTIME, IMAGES = (
    f"io.containerd.{name}" for name in ("grpc.v1.cri", "cri.v1.runtime", "cri.v1.images")
)
DUMP = (
    'mount --bind "$1/etc/containerd" "$0/etc/containerd"; exec chroot "$0" containerd config dump'
)
STATUS = "var/lib/dpkg/status"


def tables(version: int, chance: random.Random) -> str:
    cri = f'plugins."{RUNTIME if version == 3 else GRPC}"'
    runtimes, shim = f"{cri}.containerd.runtimes", 'runtime_type = "io.containerd.runc.v2"'
    pause = (
        f'[plugins."{IMAGES}".pinned_images]\nsandbox'
        if version == 3
        else f"[{cri}]\nsandbox_image"
    )
    pieces = [
        f'{pause} = "r.example/pause:3.{chance.randint(1, 9)}"',
        f'[{cri}.cni]\nconf_dir = "/etc/cni/other.d" # why',
        f"[{runtimes}.runc]\n{shim}",
        f"[{runtimes}.runc.options]\nSystemdCgroup = {chance.choice(['true', 'false'])}",
        f"[{runtimes}.other]\n{shim}\n[{runtimes}.other.options]\nBinaryName = '/usr/bin/runc'",
        '[debug]\nlevel = "info"',
    ]
    return "\n\n".join(piece for piece in pieces if chance.random() < 0.5) + "\n"


def generate(tree: Path, is_two: bool, chance: random.Random) -> None:
    version = chance.choice([2, 3]) if is_two else 2
    drop_ins = {f"conf.d/{name}.toml": "" for name in chance.sample("abc", chance.randint(0, 2))}
    for name, head in (
        drop_ins | {"config.toml": 'imports = ["/etc/containerd/conf.d/*.toml"]'}
    ).items():
        file = tree / "etc/containerd" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        text = f"# {name}\nversion = {version}\n{head}\n{tables(version, chance)}"
        file.write_text(text, newline=chance.choice(["\n", "\r\n"]))
    for program in ("containerd", "containerd-shim-runc-v2", "runc", "systemctl"):
        (tree / "usr/bin").mkdir(parents=True, exist_ok=True)
        (tree / "usr/bin" / program).touch(0o755)


def version_in(tree: Path) -> str:
    status = (tree / STATUS).read_text() if (tree / STATUS).exists() else ""
    found = re.search(r"^Package: containerd(?:\.io)?\n(?:.+\n)*?Version: (.+)", status, re.M)
    return found[1] if found else ""


def real_settings(debian: Path, tree: Path) -> dict[str, Any]:
    plugins = tomllib.loads(commands.run("unshare", "--mount", "sh", "-ec", DUMP, debian, tree))[
        "plugins"
    ]
    cri, images = plugins.get(RUNTIME, plugins[GRPC]), plugins.get(IMAGES)
    return {
        "default_handler": cri["containerd"]["default_runtime_name"],
        "handlers": {
            name: {
                "type": handler["runtime_type"],
                "binary": handler.get("options", {}).get("BinaryName") or None,
                "systemd_cgroup": handler.get("options", {}).get("SystemdCgroup", False),
            }
            for name, handler in cri["containerd"]["runtimes"].items()
        },
        "sandbox_image": images["pinned_images"]["sandbox"] if images else cri["sandbox_image"],
        "snapshotter": (images or cri["containerd"])["snapshotter"],
        "cni_conf_dir": cri["cni"]["conf_dir"],
    }


def disagreement(debian: Path, tree: Path) -> list[str]:
    """Gives the tree that Debian's containerd, fixes it, and compares."""
    (tree / STATUS).parent.mkdir(parents=True, exist_ok=True)
    (tree / STATUS).write_text(f"Package: containerd\nVersion: {version_in(debian)}\n")
    flags = [
        "--yes",
        "--only",
        "containerd.*",
        "--only",
        "gpu.runtime",
        "--kubernetes-version",
        "1.34.3",
    ]
    fix = commands.attempt(nodeready.binary(), "fix", "--root", tree, "--format", "json", *flags)
    ours = json.loads(fix.stdout)["runtime"]
    try:
        real = real_settings(debian, tree)
    except commands.LabError as refusal:
        return [] if ours is None else [f"{tree}: {refusal}"]
    ours = ours or {}
    return [
        f"{tree}: {key} is {real[key]}, not {ours.get(key)}"
        for key in real
        if real[key] != ours.get(key)
    ]


def test_generated_configs(suite: str, tmp_path: Path) -> None:
    debian, chance = disks.debian_tree(suite), random.Random(1)
    trees = [tmp_path / str(number) for number in range(60)]
    for tree in trees:
        generate(tree, version_in(debian).startswith("2"), chance)

    assert not "\n".join(line for tree in trees for line in disagreement(debian, tree))
    for tree in trees:
        assert real_settings(debian, tree)["handlers"]["runc"]["systemd_cgroup"], tree


@pytest.mark.skipif("NODEREADY_TREES" not in os.environ, reason="needs NODEREADY_TREES")
def test_further_hosts(suite: str, tmp_path: Path) -> None:
    debian, tried = disks.debian_tree(suite), []
    for host in sorted(Path(os.environ["NODEREADY_TREES"]).iterdir()):
        is_own = (host / "etc/containerd").is_dir() and not (host / "etc/rancher").exists()
        if is_own and version_in(host)[:2] == version_in(debian)[:2]:
            tried.append(Path(shutil.copytree(host, tmp_path / host.name, symlinks=True)))

    assert tried
    assert not "\n".join(line for tree in tried for line in disagreement(debian, tree))
