"""Real image registries. The cluster's has a certificate from the CA that the guests trust."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lab import https, images, keys, network, software
from lab.cache import RUN
from lab.commands import run
from lab.daemons import Daemon

PORT = 5000
ADDRESS = f"{network.LAB_ADDRESS}:{PORT}"

DAEMON = Daemon("registry")


@dataclass(frozen=True)
class Registry:
    daemon: Daemon
    port: int
    certificates: Path
    login: str | None = None

    def start(self, wants_client_certificate: bool = False) -> None:
        """With the images that it had when it was stopped."""
        store = RUN / self.daemon.name
        pair = self.certificates / "server"
        tls: dict[str, object] = {"certificate": f"{pair}.crt", "key": f"{pair}.key"}
        if wants_client_certificate:
            tls["clientcas"] = [self.certificates / "ca.crt"]
        config: dict[str, object] = {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": store}},
            "http": {"addr": f"{network.LAB_ADDRESS}:{self.port}", "tls": tls},
        }
        if self.login:
            users = store.with_suffix(".htpasswd")
            run("htpasswd", "-cbB", users, *self.login.split(":", 1))
            config["auth"] = {"htpasswd": {"realm": "lab", "path": users}}
        file = store.with_suffix(".yaml")
        file.write_text(json.dumps(config, default=str))
        self.daemon.start(software.utility("usr/bin/docker-registry"), "serve", file)
        self.daemon.wait_until(f"the {self.daemon.name}", self._answers, timeout=30)

    def push(self, image: images.Image, indexed: bool = False) -> None:
        """With `indexed`, the tag names an index that lists the image's one platform."""
        repository, tag = image.name.split(":")
        for blob in (image.config, image.layer):
            place = urlsplit(self._request("POST", f"/v2/{repository}/blobs/uploads/"))
            self._request("PUT", f"{place.path}?{place.query}&digest={images.digest(blob)}", blob)
        manifests = f"/v2/{repository}/manifests"
        name = images.digest(image.manifest) if indexed else tag
        self._request("PUT", f"{manifests}/{name}", image.manifest, images.MANIFEST)
        if indexed:
            self._request("PUT", f"{manifests}/{tag}", image.index, images.INDEX)

    def _answers(self) -> bool:
        try:
            network.connect(self.port).close()
        except ConnectionRefusedError:
            return False
        return True

    def _request(
        self, method: str, path: str, body: bytes = b"", kind: str = "application/octet-stream"
    ) -> str:
        """Returns the answer's Location."""
        headers = {"Content-Type": kind}
        if self.login:
            headers["Authorization"] = https.basic(self.login)
        ca = self.certificates / "ca.crt"
        return https.request(self.port, ca, method, path, headers, body).get("Location", "")


def start() -> None:
    _clusters().start()
    for image in images.build_all():
        _clusters().push(image)


@contextmanager
def stopped() -> Iterator[None]:
    DAEMON.stop()
    try:
        yield
    finally:
        _clusters().start()


def push(image: images.Image) -> None:
    _clusters().push(image)


def reference(image: str) -> str:
    return f"{ADDRESS}/{image}"


class Pulls:
    """What the guest asks of a registry from now on, by the registry's own log."""

    def __init__(self, daemon: Daemon = DAEMON) -> None:
        self._log = daemon.log
        self._start = self._log.stat().st_size

    def images(self) -> set[str]:
        log = self._log.read_bytes()[self._start :].decode()
        guest = re.escape(network.GUEST_ADDRESS)
        served = rf'(?m)^{guest} .*"(?:HEAD|GET) /v2/(\S+)/manifests/([\w.-]+)[ ?].*" 200 '
        return {f"{repository}:{tag}" for repository, tag in re.findall(served, log)}


def _clusters() -> Registry:
    return Registry(DAEMON, PORT, keys.folder())
