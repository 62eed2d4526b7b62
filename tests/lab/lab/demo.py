"""One stock host, joined twice: with bare kubeadm, and with nodeready."""

import shlex
import subprocess
import time

from lab import cluster, guest, images, nodeready, registry, session, tokens
from lab.commands import LabError, wait_for

POD = "app"
# What Debian 13's containerd asks for, whatever the cluster uses.
DEBIAN_PAUSE = "registry.k8s.io/pause:3.8"


def tell() -> None:
    nodeready.binary()
    with session.running():
        join = tokens.join_command(tokens.issue())
        _with_kubeadm(join)
        _with_nodeready(join)


def _with_kubeadm(join: list[str]) -> None:
    _say("A stock Debian 13 host. kubeadm's preflight objects to one thing.")
    session.fresh_guest("trixie")
    _on_guest(*join, expect=1)
    _say("With that set, kubeadm reports success.")
    _on_guest("sysctl", "-w", "net.ipv4.ip_forward=1")
    _on_guest(*join)

    _say("But no pod starts: containerd wants a pause image that the cluster does not have.")
    failures = [
        "events",
        "--namespace=kube-system",
        "--field-selector=reason=FailedCreatePodSandBox",
    ]
    wait_for("a sandbox to fail", lambda: cluster.get(*failures).get("items"), timeout=300, every=3)
    _kubectl("get", "pods", "--all-namespaces")
    _kubectl("get", *failures, "--output=custom-columns=MESSAGE:.message")

    _say("Supply that image by hand, and a pod runs.")
    pause = registry.reference(images.PAUSE)
    guest.run("ctr", "--namespace=k8s.io", "images", "pull", pause)
    _on_guest("ctr", "--namespace=k8s.io", "images", "tag", pause, DEBIAN_PAUSE)
    _run_pod()

    _say("Then it is killed: containerd and the kubelet use different cgroup drivers.")
    wait_for(
        "the pod to be killed",
        lambda: "SandboxChanged" in cluster.event_reasons(POD),
        timeout=600,
        every=3,
    )
    _kubectl("events", f"--for=pod/{POD}")


def _with_nodeready(join: list[str]) -> None:
    _say("The same host, stock again. nodeready names the causes beforehand.")
    session.fresh_guest("trixie")
    nodeready.push()
    _on_guest("nodeready", "check", *nodeready.cluster_flags(tokens.issue()), expect=1)
    _say("One command mends them, joins, and waits for the Node.")
    _on_guest("nodeready", "join", "--yes", "--", *join)
    _kubectl("get", "nodes")
    _run_pod()

    _say("Three minutes later:")
    time.sleep(180)
    _kubectl("get", "pods", "--all-namespaces")
    if "SandboxChanged" in cluster.event_reasons(POD):
        raise LabError("the pod was killed")
    _say("The pod has stayed up.")


def _run_pod() -> None:
    cluster.create_pod(POD)
    cluster.wait_until_running(POD)
    _kubectl("get", "pod", POD)


def _say(line: str) -> None:
    print(f"\n### {line}", flush=True)


def _on_guest(*argv: str, expect: int = 0) -> None:
    line = shlex.join(argv)
    print(f"\nworker1# {line}", flush=True)
    code = subprocess.run(guest.ssh_command(line), stdin=subprocess.DEVNULL).returncode
    if code != expect:
        raise LabError(f"{argv[0]} exited {code}, not {expect}")


def _kubectl(*words: str) -> None:
    print(f"\n$ kubectl {shlex.join(words)}\n{cluster.kubectl(*words)}", end="", flush=True)
