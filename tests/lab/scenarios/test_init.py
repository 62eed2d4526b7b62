"""docs/tutorial.md: `init` on a bare guest, and a second that joins. The scenarios go in order."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import (
    files,
    guest,
    images,
    k3s,
    machines,
    nodeready,
    own_cluster,
    registry,
    session,
    software,
    tutorial,
)
from lab.commands import wait_for
from lab.k3s_stand_in import StandIn
from lab.machines import FIRST, SECOND

pytestmark = pytest.mark.extended

INIT = ["--yes", "--", "kubeadm", "init", "--config", own_cluster.CONFIG]


@pytest.mark.skipif(k3s.IS_REAL, reason="the lab's real server would be a second cluster")
def test_first_k3s_server() -> None:
    k3s.fresh_guest()
    # The fixture `_k3s_release` would hold the file server's port until the module ends.
    with files.serving(k3s.release()), StandIn().running() as server:
        guest.write(f"{k3s.PAYLOAD}/cluster", f"{k3s.URL} {server.token()}\n", mode="600")
        words = [*k3s.FROM_THE_LAB, "--kubernetes-version", k3s.version(), "--", "k3s", "server"]

        first = nodeready.run("init", *words)

        assert (first.code, server.is_ready(FIRST.hostname)) == (0, True)
        assert f"--server {FIRST.address}:6443" in first.document["operation"]["join_command"]
        assert server.password not in first.stdout + first.stderr
        again = nodeready.run("init", "--print-token", *words)
        assert (again.code, again.changed, server.password in again.stdout) == (0, False, True)


@pytest.fixture(scope="module")
def reader(dist: Path) -> Iterator[tutorial.Reader]:
    """One who has followed the tutorial until `init` has ended."""
    own_cluster.push_images(software.KUBERNETES)
    deb, reader = next(dist.glob("*.deb")), tutorial.Reader()
    session.bare_guest()
    guest.write(own_cluster.CONFIG, own_cluster.config(software.KUBERNETES))
    tutorial.prepare_guest(deb, {"kubeadm-config": own_cluster.CONFIG})
    with files.serving(tutorial.served()):
        reader.follow_through("Start the cluster")
        own_cluster.adopt()
        with session.second_guest():
            with machines.on(SECOND):
                session.make_bare()
                tutorial.prepare_guest(deb, {})
            for machine, pods in tutorial.POD_RANGES.items():
                own_cluster.route(pods, machine)
            yield reader


def join_line() -> list[str]:
    again = nodeready.run("init", "--print-token", *INIT)
    assert (again.code, again.changed) == (0, False)
    return shlex.split(again.document["operation"]["join_command"])[2:]


def assert_a_pod_on_the_second_reaches_a_service_on_the_first(name: str) -> None:
    """The cluster's DNS is such a Service."""
    spec = {"spec": {"nodeName": SECOND.hostname}}
    image = registry.reference(images.BUSYBOX)
    own_cluster.kubectl("run", name, "--image", image, "--overrides", json.dumps(spec))
    dns = own_cluster.get("pods", "--namespace=kube-system", "--selector=k8s-app=kube-dns")
    assert [pod["spec"]["nodeName"] for pod in dns["items"]] == [FIRST.hostname]
    lookup = ["/bin/busybox", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local"]

    def resolves() -> bool:
        return "10.96.0.1\n" in own_cluster.answers("exec", name, "--", *lookup)

    wait_for("the pod to resolve a Service", resolves, timeout=400, every=5)
    own_cluster.kubectl("delete", "pod", name)


def test_init_asks_for_a_cni_and_keeps_the_token(reader: tutorial.Reader) -> None:
    operation = nodeready.run("init", *INIT).document["operation"]
    assert "CNI" in operation["notes"][0]
    assert operation["join_command"].endswith("--token-file FILE")
    assert operation["join_command"] in " ".join(reader.output.split())
    assert join_line()[-1] not in reader.output + guest.run("journalctl")
    reader.follow_through("Install a pod network")

    check = nodeready.run("check", "--wait", "3m")

    assert (check.code, check.status("cluster.certificates")) == (0, "pass")
    assert check.status("storage.etcd-latency") != "unknown"


def test_worker_joins_by_the_printed_line(reader: tutorial.Reader) -> None:
    reader.follow_through("Run a pod")

    assert reader.remaining == []
    assert own_cluster.get("pod", "hello")["spec"]["nodeName"] == SECOND.hostname
    own_cluster.kubectl("delete", "pod", "hello")
    with machines.on(SECOND):
        assert own_cluster.pod_range() == tutorial.POD_RANGES[SECOND]
        assert_a_pod_on_the_second_reaches_a_service_on_the_first("worker")

        assert nodeready.run("check", "--rehearse").status("rehearsal.cni") == "pass"
        guest.write("/root/admin.conf", own_cluster.KUBECONFIG.read_text(), mode="600")
        assert nodeready.run("leave", "--yes", "--kubeconfig", "/root/admin.conf").code == 0
    # The Node gets another range when it joins again.
    own_cluster.kubectl("delete", "daemonset", f"cni-{SECOND.hostname}", "--namespace=kube-system")


@pytest.mark.usefixtures("reader")
def test_second_control_plane_node_joins_and_leaves() -> None:
    upload = ["init", "phase", "upload-certs", "--upload-certs", "--config", own_cluster.CONFIG]
    line, key = join_line(), guest.run("kubeadm", *upload).split()[-1]
    with machines.on(SECOND):
        guest.write("/run/key", key, mode="600")
        line += ["--control-plane", "--certificate-key-file", "/run/key", "--wait", "registered"]
        assert nodeready.run("join", "--yes", *line).code == 0
        own_cluster.apply_a_network()
        assert_a_pod_on_the_second_reaches_a_service_on_the_first("control-plane")
    leave = ["--yes", "--control-plane", "--kubeconfig", "/etc/kubernetes/admin.conf"]
    # Were that etcd stopped, both API servers would start anew, which two cores cannot carry.
    cut = ["INPUT", "--source", SECOND.address, "--protocol=tcp", "--dport=2379", "--jump=DROP"]
    guest.run("iptables", "--insert", *cut)
    with machines.on(SECOND):
        refused = nodeready.run("leave", *leave[:2])
    guest.run("iptables", "--delete", *cut)
    assert (refused.code, "quorum" in refused.document["refusals"][0]) == (1, True)
    wait_for("the API server", lambda: own_cluster.answers("get", "--raw=/readyz"), timeout=300)

    with machines.on(SECOND):
        left = nodeready.run("leave", *leave)

    assert left.code == 0
    assert any(step.startswith("remove the etcd member") for step in left.document["changes"])
    own_cluster.kubectl("create", "configmap", "still-answers")
    assert not own_cluster.get("node", SECOND.hostname)
