"""Runs the commands of docs/tutorial.md. Its last section lists what the lab does differently."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from lab import files, guest, machines, nodeready, own_cluster, packages, registry
from lab.cache import REPOSITORY
from lab.commands import LabError

PAGE = REPOSITORY / "docs/tutorial.md"
FLANNEL = "https://github.com/flannel-io/flannel/releases/latest/download/kube-flannel.yml"
HOSTS = {"first": machines.FIRST, "second": machines.SECOND}
# What the controller manager gives to the first two Nodes.
POD_RANGES = {machines.FIRST: "10.244.0.0/24", machines.SECOND: "10.244.1.0/24"}


@dataclass(frozen=True)
class Block:
    section: str
    machine: machines.Machine
    code: int
    script: str


def blocks() -> list[Block]:
    """The first line of each is a comment with its host, and its exit code unless that is 0."""
    found = []
    for section in re.split(r"(?m)^## ", PAGE.read_text()):
        title = section.partition("\n")[0]
        for script in re.findall(r"(?ms)^```sh\n(.*?)^```$", section):
            head = re.match(r"# On the (first|second) host(?:; this exits with (\d))?\n", script)
            if not head:
                raise LabError(f"{PAGE}: a block under '{title}' does not name its host")
            found.append(Block(title, HOSTS[head[1]], int(head[2] or 0), script))
    return found


def served() -> files.Files:
    """What stands in for the internet."""
    manifest = own_cluster.network_manifest(POD_RANGES).encode()
    return {**packages.repositories(), **packages.kubectl_repository(), "cni.json": manifest}


def prepare_guest(deb: Path, settings: dict[str, str]) -> None:
    """Gives the current guest, a bare one, the package to install and the lab's settings."""
    own_cluster.prepare_guest()
    packages.add_kubectl_source()
    guest.write(f"/root/{deb.name}", deb.read_bytes())
    # Where the package will put it, for `nodeready.run`.
    guest.run("ln", "--symbolic", "/usr/bin/nodeready", nodeready.PROGRAM)
    settings = {"package-repository": packages.KUBERNETES_URL, "timeout": "10m"} | settings
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    guest.write("/etc/nodeready/config.toml", "".join(lines))


class Reader:
    """Goes through the page once, from top to bottom."""

    def __init__(self) -> None:
        self.remaining = blocks()
        # All that the commands have printed so far.
        self.output = ""
        self._substitutions = {
            "10.0.0.1": machines.FIRST.address,
            "docker.io/library": registry.ADDRESS,
            FLANNEL: f"{files.URL}/cni.json",
        }

    def follow_through(self, section: str) -> None:
        """Runs what is left of the page, up to the end of this section."""
        if all(block.section != section for block in blocks()):
            raise LabError(f"{PAGE} has no commands under '{section}'")
        while any(block.section == section for block in self.remaining):
            self._run(self.remaining.pop(0))

    def _run(self, block: Block) -> None:
        script = block.script
        for written, meant in self._substitutions.items():
            script = script.replace(written, meant)
        with machines.on(block.machine):
            done = guest.attempt("bash", "-ec", script, timeout=1800)
        said = done.stderr + done.stdout
        print(f"{script}{said}exit {done.returncode}\n")
        assert done.returncode == block.code, block.section
        self.output += said
        if printed := re.search(r"--ca-cert-hash '?sha256:(\w+)'?\s+--token\s+(\w+\.\w+)", said):
            self._substitutions |= {"HASH": printed[1], "TOKEN": printed[2]}
