"""What `kubelet.config` makes of a file, against what the real kubelet does.

No guest is needed. The kubelet runs as nobody and without a network, and ends at its kubeconfig,
which does not exist.
"""

import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import commands, nodeready, software
from lab.cache import REPOSITORY

pytestmark = pytest.mark.extended

HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
SAMPLES = {
    "string": "text",
    "duration": "1m30s",
    "bool": "yes",
    "int32": "7",
    "int64": "4294967296",
    "float": "0.5",
    "strings": "[a]",
    "list": "[]",
    "string-map": "{a: b}",
    "bool-map": "{a: true}",
    "map": "{}",
}
# Only the outer type of these is judged.
NESTED = {"list": ["strings"], "map": ["string-map", "bool-map"]}


@pytest.fixture
def tree() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        tree.chmod(0o755)
        for folder in ("etc/kubernetes", "var/lib/kubelet"):
            (tree / folder).mkdir(parents=True)
        (tree / "etc/kubernetes/kubelet.conf").write_text("clusters: [{cluster: {server: a}}]")
        shutil.copy(software.kubernetes("kubelet"), tree / "kubelet")
        yield tree


def verdicts(tree: Path, text: str) -> tuple[bool, bool]:
    """Whether the kubelet loads the file, and whether nodeready says so."""
    file = tree / "var/lib/kubelet/config.yaml"
    file.write_text(text, errors="surrogateescape")
    nobody = ["unshare", "--net", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    real = commands.attempt(*nobody, tree / "kubelet", "--config", file, "--kubeconfig", "/none")
    flags = ["--root", str(tree), "--only", "kubelet.config", "--format", "json"]
    findings = json.loads(commands.attempt(nodeready.binary(), "check", *flags).stdout)["findings"]
    ours = next(one for one in findings if one["id"] == "kubelet.config")
    # A value that is refused has been loaded.
    loads = ours["status"] == "pass" or ours["summary"].startswith("the kubelet exits, since ")
    return "failed to load kubelet config file" not in real.stderr.lower(), loads


def setting(path: str, value: str) -> str:
    top, *inner = path.split(".")
    for key in reversed(inner):
        value = f"[{value}]" if key == "[]" else f"{{{key.replace('*', 'any')}: {value}}}"
    return f"{HEAD}{top}: {value}\n"


def test_each_keys_type_is_the_kubelets(tree: Path) -> None:
    chance = random.Random(0)
    lines = (REPOSITORY / "src/formats/kubelet_config_types.txt").read_text().splitlines()[1:]
    for kind, paths in (line.split(": ") for line in lines):
        for path in paths.split():
            assert verdicts(tree, setting(path, SAMPLES[kind])) == (True, True), path
            other = chance.choice([one for one in SAMPLES if one not in NESTED.get(kind, [])])
            real, ours = verdicts(tree, setting(path, SAMPLES[other]))
            assert real == ours, f"{path}: {SAMPLES[other]}"


@pytest.mark.parametrize(
    "text",
    [
        *("", "# none\n", "\0" * 64, HEAD + "\0" * 8, HEAD[:30], HEAD + "\tmaxPods: 1\n"),
        *("\ufeff" + HEAD.replace("\n", "\r\n"), "---\n" + HEAD, HEAD + "a: 1\n b: 2\n"),
        *(HEAD + "maxPods: 1\nmaxPods: 010\n", HEAD + "failSwapOn: 'false'\n"),
        *(
            HEAD + "\t\n",
            HEAD + "\t# why\n",
            HEAD + "clusterDNS: [\n\t\n]\n",
            HEAD + "# caf\udce9\n",
        ),
        *(HEAD + "providerID: 52e81934\n", HEAD + "maxPods: 123456789012345678901\n"),
    ],
)
def test_a_damaged_or_oddly_saved_file_is_judged_alike(tree: Path, text: str) -> None:
    real, ours = verdicts(tree, text)
    assert real == ours
