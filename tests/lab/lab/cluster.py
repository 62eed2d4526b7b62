"""The lab's cluster, as its administrator sees it."""

import json
from typing import Any

from lab import commands, images, keys, network, registry, software
from lab.cache import REPOSITORY, RUN
from lab.commands import Word, run, wait_for

Object = dict[str, Any]

SERVER = f"{network.LAB_ADDRESS}:6443"
FOLDER = RUN / "control-plane"
KUBECONFIG = FOLDER / "super-admin.conf"
PKI = FOLDER / "pki"


def kubectl_command(*words: Word) -> list[Word]:
    options: list[Word] = ["--kubeconfig", KUBECONFIG, "--cache-dir", FOLDER / "kubectl"]
    return network.inside(software.kubernetes("kubectl"), *options, *words)


def kubectl(*words: Word, stdin: str = "") -> str:
    return run(*kubectl_command(*words), stdin=stdin)


def attempt(*words: Word) -> commands.Finished:
    return commands.attempt(*kubectl_command(*words))


def get(*words: str) -> Object:
    """An object or a list; empty where there is none."""
    found: Object = json.loads(kubectl("get", *words, "--ignore-not-found", "-o", "json") or "{}")
    return found


def pin() -> str:
    return keys.pin(PKI / "ca.crt")


def forget_nodes() -> None:
    """Makes room for a fresh guest under the last one's name."""
    kubectl("delete", "nodes", "--all")
    kubectl("delete", "lease", "nodeready-maintenance", "-nkube-system", "--ignore-not-found")
    # A request a collection: `delete --all` makes one an object, and is rate-limited.
    for namespace in ("default", "kube-system"):
        for kind in ("pods", "events"):
            kubectl("delete", f"--raw=/api/v1/namespaces/{namespace}/{kind}?gracePeriodSeconds=0")


def is_cordoned(node: str) -> bool:
    return bool(get("node", node)["spec"].get("unschedulable"))


def slots() -> list[str]:
    """The nodes that are out, by nodeready's Lease."""
    lease = get("lease", "nodeready-maintenance", "--namespace=kube-system")
    return [name for name in lease.get("spec", {}).get("holderIdentity", "").split(",") if name]


def drainers_kubeconfig() -> str:
    """One with no more than the RBAC that the project ships."""
    kubectl("apply", "--filename", REPOSITORY / "integrations/kubernetes/rbac.yaml")
    token = kubectl("create", "token", "nodeready", "--namespace=kube-system", "--duration=6h")
    config = json.loads(kubectl("config", "view", "--raw", "--output=json"))
    config["users"][0]["user"] = {"token": token.strip()}
    return json.dumps(config)


def is_ready(node: str, boot_id: str | None = None) -> bool:
    """With a boot id, a status from before that boot does not count."""
    status = get("node", node).get("status", {})
    conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
    return conditions.get("Ready") == "True" and boot_id in (None, status["nodeInfo"]["bootID"])


def allocatable(node: str) -> dict[str, int]:
    """In millicores, bytes or things."""
    scales = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}

    def thousandths(quantity: str) -> int:
        digits = quantity.rstrip("mKMGi")
        return int(digits) * scales[quantity.removeprefix(digits)]

    stated = get("node", node)["status"]["allocatable"]
    return {
        name: thousandths(each) // (1 if name == "cpu" else 1000) for name, each in stated.items()
    }


def create_pod(name: str, *flags: str) -> None:
    """A pod that idles, on the pod network."""
    kubectl("run", name, "--image", registry.reference(images.BUSYBOX), *flags)


def container_status(pod: str) -> Object:
    status: Object = get("pod", pod)["status"].get("containerStatuses", [{}])[0]
    return status


def wait_until_running(pod: str) -> Object:
    """Returns the status of the pod's container."""

    def running() -> Object | None:
        status = container_status(pod)
        return status if "running" in status.get("state", {}) else None

    return wait_for(f"pod {pod} to run", running, timeout=300, every=2)


def event_reasons(pod: str) -> set[str]:
    events = get("events", "--field-selector", f"involvedObject.name={pod}")
    return {event["reason"] for event in events.get("items", [])}
