"""A real image registry, with a certificate from the CA that the guests trust."""

import http.client
import json
import re
import ssl
from urllib.parse import urlsplit

from lab import images, keys, network, software
from lab.cache import RUN
from lab.commands import LabError
from lab.daemons import Daemon

PORT = 5000
ADDRESS = f"{network.LAB_ADDRESS}:{PORT}"

DAEMON = Daemon("registry")
OCI = "application/vnd.oci.image"


def start() -> None:
    tls = {"certificate": keys.folder() / "server.crt", "key": keys.folder() / "server.key"}
    config = {
        "version": "0.1",
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": RUN / "registry"}},
        "http": {"addr": ADDRESS, "tls": tls},
    }
    (RUN / "registry.yaml").write_text(json.dumps(config, default=str))
    DAEMON.start(software.utility("usr/bin/docker-registry"), "serve", RUN / "registry.yaml")
    DAEMON.wait_until("the registry", _answers, timeout=30)
    for image in images.build_all():
        push(image)


def reference(image: str) -> str:
    return f"{ADDRESS}/{image}"


def push(image: images.Image) -> None:
    repository, tag = image.name.split(":")

    def upload(kind: str, blob: bytes) -> dict[str, object]:
        place = urlsplit(_request("POST", f"/v2/{repository}/blobs/uploads/")["Location"])
        _request("PUT", f"{place.path}?{place.query}&digest={images.digest(blob)}", blob)
        return {"mediaType": f"{OCI}.{kind}", "digest": images.digest(blob), "size": len(blob)}

    kind = f"{OCI}.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": upload("config.v1+json", image.config),
        "layers": [upload("layer.v1.tar+gzip", image.layer)],
    }
    _request("PUT", f"/v2/{repository}/manifests/{tag}", json.dumps(manifest).encode(), kind)


class Pulls:
    """What the guest asks of the registry from now on, by the registry's own log."""

    def __init__(self) -> None:
        self._start = DAEMON.log.stat().st_size

    def images(self) -> set[str]:
        log = DAEMON.log.read_bytes()[self._start :].decode()
        guest = re.escape(network.GUEST_ADDRESS)
        served = rf'(?m)^{guest} .*"(?:HEAD|GET) /v2/(\S+)/manifests/([\w.-]+)[ ?].*" 200 '
        return {f"{repository}:{tag}" for repository, tag in re.findall(served, log)}


def _answers() -> bool:
    try:
        _request("GET", "/v2/")
    except ConnectionRefusedError:
        return False
    return True


def _request(
    method: str, path: str, body: bytes = b"", kind: str = "application/octet-stream"
) -> http.client.HTTPMessage:
    tls = ssl.create_default_context(cafile=keys.folder() / "ca.crt")
    with tls.wrap_socket(network.connect(PORT), server_hostname=network.LAB_ADDRESS) as stream:
        connection = http.client.HTTPConnection(ADDRESS)
        connection.sock = stream
        connection.request(method, path, body, {"Content-Type": kind})
        response = connection.getresponse()
        answer = response.read()
    if response.status >= 300:
        raise LabError(f"the registry answered {method} {path} with {response.status}: {answer!r}")
    return response.headers
