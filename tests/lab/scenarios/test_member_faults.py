"""Everyday faults of a member that runs a pod. Each is named as the root cause, and most are cured.

The scenarios share one guest, and each leaves it working.
"""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import cluster, cni, guest, images, nodeready, registry, session, tokens
from lab.commands import run, wait_for
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

RESTART = "systemctl restart kubelet"
# For a fault with which the kubelet still starts. Until it listens, that is a finding too.
COME_UP = f"{RESTART}; timeout 60 sh -c 'until ss -Hltn | grep -q :10248; do sleep 1; done'"
CTR = "ctr --namespace k8s.io images"
DATABASE = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db"
PODS = (f"new-{number}" for number in itertools.count())


def expire_the_certificate() -> None:
    with tempfile.TemporaryDirectory() as folder:
        key, request = Path(folder, "key"), Path(folder, "request")
        run(
            *("openssl", "req", "-new", "-nodes", "-newkey", "rsa:2048", "-keyout", key),
            *("-subj", f"/O=system:nodes/CN=system:node:{HOSTNAME}", "-out", request),
            *("-addext", "extendedKeyUsage=clientAuth"),
        )
        authority = (
            "-CA",
            cluster.PKI / "ca.crt",
            "-CAkey",
            cluster.PKI / "ca.key",
            "-copy_extensions",
            "copy",
        )
        pem = run("openssl", "x509", "-req", "-in", request, "-days", "0", *authority)
        guest.write("/run/expired.pem", pem + key.read_text())
    guest.shell(f"cat /run/expired.pem >/var/lib/kubelet/pki/kubelet-client-current.pem; {RESTART}")


def delete_the_node() -> None:
    cluster.kubectl("delete", "node", HOSTNAME)


@dataclass(frozen=True)
class Fault:
    check: str
    cause: str | Callable[[], None]
    # What the fault has left that would get in the next one's way.
    tidying: str = "true"


FAULTS = {
    "cni-binary-deleted": Fault("net.cni-plugins", "rm /opt/cni/bin/bridge"),
    "cni-config-deleted": Fault("net.cni-plugins", f"rm {cni.CONFIG_FILE}"),
    "stale-bridge-address": Fault(
        "net.leftovers", "ip -4 address flush dev cni0; ip address add 10.9.9.1/24 dev cni0"
    ),
    "pause-image-removed": Fault(
        "images.present",
        f"digest=$({CTR} list | awk '/pause:/ {{print $3}}')\n"
        f"{CTR} remove $({CTR} list | awk -v own=$digest '$3 == own {{print $1}}')",
    ),
    "wrong-node-ip": Fault(
        "net.default-route",
        f"echo KUBELET_EXTRA_ARGS=--node-ip=10.99.0.140 >/etc/default/kubelet; {COME_UP}",
    ),
    "host-renamed": Fault("host.hostname", f"hostname renamed; {COME_UP}", f"hostname {HOSTNAME}"),
    "config-emptied": Fault("kubelet.config", f": >/var/lib/kubelet/config.yaml; {RESTART}"),
    "checkpoint-truncated": Fault(
        "kubelet.config", f"truncate --size=9 /var/lib/kubelet/cpu_manager_state; {RESTART}"
    ),
    "certificate-expired": Fault("kubelet.certificate", expire_the_certificate),
    "containerd-stopped": Fault(
        "containerd.cri", "systemctl kill --kill-whom=main --signal=STOP containerd"
    ),
    "api-dropped": Fault(
        "iptables.firewall", "iptables -A OUTPUT -p tcp --dport 6443 -j DROP", "iptables -F OUTPUT"
    ),
    "rejecting-rules": Fault(
        "iptables.firewall",
        """iptables -A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT
        iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -p tcp --dport 22 -j ACCEPT
        iptables -A INPUT -j REJECT; iptables -A FORWARD -j REJECT""",
    ),
    "database-zeroed": Fault(
        "containerd.state",
        f"""systemctl stop containerd; shred --zero --iterations=0 {DATABASE}
        systemctl start --no-block containerd""",
    ),
    "node-deleted": Fault("cluster.node-ready", delete_the_node),
}


@pytest.fixture(scope="module", autouse=True)
def _member() -> None:
    session.fresh_guest("trixie")
    nodeready.push()
    cni.route_to_pods()
    assert nodeready.run("join", "--yes", *nodeready.cluster_flags(tokens.issue())).code == 0
    cluster.create_pod("app")
    cluster.wait_until_running("app")


def roots(report: nodeready.Report) -> set[str]:
    failing = (check for check, cause in report.faults.items() if cause is None)
    return {check for check in failing if report.status(check) == "fail"}


def run_a_new_pod() -> None:
    name = next(PODS)
    cluster.create_pod(name)
    cluster.wait_until_running(name)
    cluster.kubectl("delete", "pod", name, "--wait=false")


def test_a_pod_reaches_the_api_through_the_real_cni() -> None:
    report = nodeready.run("check", "--rehearse", "--wait=2m")
    assert (report.code, report.faults, report.status("rehearsal.cni")) == (0, {}, "pass")
    assert nodeready.run("diagnose").code == 0

    guest.shell("iptables -t raw -A PREROUTING -d 10.96.0.1 -j DROP")
    report = nodeready.run("check", "--rehearse")
    guest.shell("iptables -t raw -F PREROUTING")
    assert (report.code, roots(report)) == (1, {"rehearsal.cni"})


def test_a_fault_that_no_check_knows_shows_in_the_pods() -> None:
    guest.shell("cd /opt/cni/bin; mv host-local /run; cp /bin/false host-local")
    try:
        cluster.create_pod("stuck")
        only = ("--only", "cluster.pods")
        wait_for("the pod to count as stuck", lambda: nodeready.run("check", *only).code == 1, 180)
        assert "gets no sandbox" in nodeready.run("diagnose").stdout
    finally:
        guest.shell("mv /run/host-local /opt/cni/bin")
    assert nodeready.run("check", "--wait=3m").code == 0
    cluster.kubectl("delete", "pod", "stuck", "--wait=false")


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_and_cured(name: str) -> None:
    fault = FAULTS[name]
    guest.write("/run/join-token", f"{tokens.issue()}\n", mode="600")
    if callable(fault.cause):
        fault.cause()
    else:
        guest.shell(fault.cause)

    broken = nodeready.run("check")
    allowed = ("--allow", "restart", "--allow", fault.check)
    fix = nodeready.run("fix", "--yes", *allowed, "--token-file", "/run/join-token")
    guest.shell(fault.tidying)

    assert (broken.code, roots(broken)) == (1, {fault.check})
    assert (fix.code, fix.changed) == (0, True)
    run_a_new_pod()
    assert nodeready.run("check", "--wait=2m").faults == {}


def test_a_full_disk_is_named_and_unused_images_go() -> None:
    unused = images.noise("unused:1")
    registry.push(unused)
    guest.shell(f"""
        {CTR} pull {registry.reference(unused.name)}
        fallocate --length $(($(df --output=avail / | tail -1) - 300000))K /filler""")

    broken = nodeready.run("check")
    fix = nodeready.run("fix", "--yes", "--allow", "storage.space", "--only", "storage.space")

    assert (broken.code, roots(broken)) == (1, {"storage.space"})
    assert (fix.code, fix.changed) == (1, True)
    stored = guest.shell(f"{CTR} list --quiet")
    assert ("unused:1" in stored, images.PAUSE in stored) == (False, True)
