"""A k3s server and k3s's release files: stand-ins, unless K3S_BINARY names the real program."""

import json
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import files, https, keys, network, releases, tokens
from lab.cache import RUN, remove
from lab.cluster import Object
from lab.commands import Word, attempt, run
from lab.daemons import Daemon

PORT = 7443
URL = f"https://{network.LAB_ADDRESS}:{PORT}"
FOLDER = RUN / "k3s"

STAND_INS = Path(__file__).resolve().parent.parent / "k3s"
IS_REAL = bool(os.environ.get("K3S_BINARY"))
BINARY = Path(os.environ.get("K3S_BINARY") or STAND_INS / "k3s")
INSTALLER = Path(os.environ.get("K3S_INSTALLER") or STAND_INS / "install.sh")

CONFIG = {
    "FlannelBackend": "vxlan",
    "FlannelExternalIP": False,
    "ClusterIPRanges": [{"IP": "10.42.0.0", "Mask": "//8AAA=="}],
    "ServiceIPRanges": [{"IP": "10.43.0.0", "Mask": "//8AAA=="}],
    "ClusterDNSs": ["10.43.0.10"],
    "DisableKubeProxy": False,
    "DisableNPC": False,
    "EmbeddedRegistry": False,
    "SystemDefaultRegistry": "",
    "HTTPSPort": PORT,
}


def version() -> str:
    """For example, `1.33.4+k3s1`."""
    return run(BINARY, "--version").split()[2].removeprefix("v")


def release() -> files.Files:
    installer = f"mirror/raw.githubusercontent.com/k3s-io/k3s/v{version()}/install.sh"
    binary = releases.on_github("k3s-io/k3s", version(), "k3s", BINARY, "sha256sum-amd64.txt")
    return binary | {installer: INSTALLER}


class Server(ABC):
    """A new cluster. There is one at a time."""

    def __init__(self, ca: Path) -> None:
        remove(FOLDER)
        self.ca = ca
        self.password = secrets.token_hex(16)

    def token(self, password: str | None = None, ca: Path | None = None) -> str:
        """The content of a server's `node-token` file."""
        return f"K10{releases.sha256(ca or self.ca)}::server:{password or self.password}"

    def take_name(self, node: str) -> None:
        """Registers a node password, as an earlier host of that name would have."""
        headers = {
            "Authorization": https.basic(f"node:{self.password}"),
            "k3s-Node-Name": node,
            "k3s-Node-Password": secrets.token_hex(16),
        }
        https.request(PORT, self.ca, "GET", "/v1-k3s/client-kubelet.crt", headers)

    @abstractmethod
    def bootstrap_token(self) -> str:
        """What `k3s token create` prints."""

    @abstractmethod
    def node(self, name: str) -> Object:
        """Empty where there is none."""


class Real(Server):
    DAEMON = Daemon("k3s")

    def __init__(self) -> None:
        super().__init__(FOLDER / "server/tls/server-ca.crt")

    @contextmanager
    def running(self) -> Iterator["Real"]:
        self.DAEMON.start(
            *(BINARY, "server", "--disable-agent", "--data-dir", FOLDER, "--token", self.password),
            *(f"--https-listen-port={PORT}", f"--write-kubeconfig={FOLDER}/admin.yaml"),
            *(f"--{flag}={network.LAB_ADDRESS}" for flag in ("node-ip", "advertise-address")),
            "--disable=coredns,local-storage,metrics-server,servicelb,traefik",
        )
        try:
            ask = self._command("kubectl", "get", "--raw=/readyz")
            self.DAEMON.wait_until("k3s", lambda: attempt(*ask).returncode == 0, timeout=180)
            yield self
        finally:
            self.DAEMON.stop()

    def bootstrap_token(self) -> str:
        return run(*self._command("token", "create")).strip()

    def node(self, name: str) -> Object:
        ask = self._command("kubectl", "get", "node", name, "--ignore-not-found", "-o", "json")
        node: Object = json.loads(run(*ask) or "{}")
        return node

    def _command(self, *words: str) -> list[Word]:
        settings = [f"K3S_DATA_DIR={FOLDER}", f"KUBECONFIG={FOLDER}/admin.yaml"]
        return network.inside(*settings, BINARY, *words)


class StandIn(Server):
    """Answers what an agent asks before and after it joins, and records every request."""

    def __init__(self) -> None:
        super().__init__(FOLDER / "k3s-server/ca.crt")
        self.requests: list[https.Request] = []
        # It is starting until it has turned away this many requests for /v1-k3s/readyz.
        self.starting_for: float = 0
        self._certificates = keys.authority(self.ca.parent)
        self._clients = keys.authority(FOLDER / "k3s-client")
        self._bootstrap = tokens.Token()
        self._node_passwords: dict[str, str] = {}
        self._nodes: dict[str, Object] = {}

    @contextmanager
    def running(self, certificates: Path | None = None) -> Iterator["StandIn"]:
        """With other certificates, it shows a CA that did not sign its own."""
        clients = self._clients / "ca.crt"
        with https.serving(PORT, certificates or self._certificates, self._answer, clients):
            yield self

    def bootstrap_token(self) -> str:
        return f"K10{releases.sha256(self.ca)}::{self._bootstrap}"

    def node(self, name: str) -> Object:
        return self._nodes.get(name, {})

    def probes(self) -> list[https.Request]:
        """The requests that did not come from the agent."""
        return [
            one for one in self.requests if not str(one.headers["User-Agent"]).startswith("k3s/")
        ]

    def _answer(self, request: https.Request) -> https.Answer:
        self.requests.append(request)
        if request.path == "/ping":
            return 200, b"pong"
        if request.path == "/cacerts":
            return 200, self.ca.read_bytes()
        login = request.headers["Authorization"]
        has_bearer = login == f"Bearer {self._bootstrap}" and self.starting_for <= 0
        if request.path.startswith("/v1-k3s/"):
            if has_bearer or request.user or login == https.basic(f"node:{self.password}"):
                return self._supervisor(request)
        elif has_bearer or request.user:
            return self._api(request)
        return _status(401, "not authorized")

    def _supervisor(self, request: https.Request) -> https.Answer:
        endpoint = request.path.removeprefix("/v1-k3s/")
        if self.starting_for > 0:
            self.starting_for -= endpoint == "readyz"
            return _status(503, "runtime core not ready")
        match endpoint:
            case "readyz":
                return 200, b"ok"
            case "apiservers":
                return _json([f"{network.LAB_ADDRESS}:{PORT}"])
            case "config":
                return _json(CONFIG | {"IPSECPSK": self.password})
            case "client-kubelet.crt" | "serving-kubelet.crt":
                name, password = (
                    request.headers[f"k3s-Node-{key}"] for key in ("Name", "Password")
                )
                if self._node_passwords.setdefault(name, password) != password:
                    return _status(403, "unable to verify password for node")
                subject = f"/O=system:nodes/CN=system:node:{name}"
                keys.issue(self._clients, "node", subject, "extendedKeyUsage=clientAuth")
                pair = (self._clients / file for file in ("node.crt", "node.key"))
                return 200, b"".join(file.read_bytes() for file in pair)
        return _status(404, "not found")

    def _api(self, request: https.Request) -> https.Answer:
        if request.path == "/version":
            major, minor, _ = version().split(".")
            return _json({"major": major, "minor": minor, "gitVersion": f"v{version()}"})
        name = (request.user or "").removeprefix("system:node:")
        if name and (request.method, request.path) == ("POST", "/api/v1/nodes"):
            self._nodes[name] = json.loads(request.body)
            return 201, request.body
        if name and (request.method, request.path) == ("GET", f"/api/v1/nodes/{name}"):
            return _json(self._nodes[name]) if name in self._nodes else _status(404, "not found")
        return _status(403, "forbidden")


def _json(document: object, code: int = 200) -> https.Answer:
    return code, json.dumps(document).encode()


def _status(code: int, message: str) -> https.Answer:
    return _json({"kind": "Status", "status": "Failure", "message": message, "code": code}, code)
