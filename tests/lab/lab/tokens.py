"""Bootstrap tokens of the lab's cluster."""

import json
import secrets
from dataclasses import dataclass, field

from lab import cluster
from lab.commands import wait_for


@dataclass(frozen=True)
class Token:
    """Well formed, but unknown to the cluster unless it comes from `issue`."""

    id: str = field(default_factory=lambda: secrets.token_hex(3))
    secret: str = field(default_factory=lambda: secrets.token_hex(8))

    def __str__(self) -> str:
        return f"{self.id}.{self.secret}"


def issue() -> Token:
    token = Token()
    cluster.kubectl(
        *("create", "secret", "generic", *_secret(token), "--type=bootstrap.kubernetes.io/token"),
        f"--from-literal=token-id={token.id}",
        f"--from-literal=token-secret={token.secret}",
        "--from-literal=usage-bootstrap-authentication=true",
        "--from-literal=usage-bootstrap-signing=true",
        "--from-literal=auth-extra-groups=system:bootstrappers:kubeadm:default-node-token",
    )
    wait_for("the token to sign cluster-info", lambda: _signs(token), timeout=60, every=0.2)
    return token


def expire(token: Token) -> None:
    past = {"stringData": {"expiration": "2020-01-01T00:00:00Z"}}
    cluster.kubectl("patch", "secret", *_secret(token), "--patch", json.dumps(past))
    wait_for("the token to expire", lambda: not _signs(token), timeout=60, every=0.2)


def join_command(token: Token, server: str = cluster.SERVER, pin: str | None = None) -> list[str]:
    """What `kubeadm token create --print-join-command` prints."""
    ca = ["--discovery-token-ca-cert-hash", pin or cluster.pin()]
    return ["kubeadm", "join", server, "--token", str(token), *ca]


def _secret(token: Token) -> list[str]:
    return [f"bootstrap-token-{token.id}", "--namespace=kube-system"]


def _signs(token: Token) -> bool:
    info = cluster.get("configmap", "cluster-info", "--namespace=kube-public")
    return f"jws-kubeconfig-{token.id}" in info["data"]
