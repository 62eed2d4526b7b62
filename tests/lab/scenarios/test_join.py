"""One command takes a stock Debian 13 host into the cluster, and the member that it makes.

The scenarios share one guest. Each can run alone; together, the first ones pass the time that
the pod has to stay up. The reboot and leaving come last.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from lab import cluster, cni, guest, images, keys, nodeready, observe, registry, session, tokens
from lab.commands import wait_for
from lab.disks import HOSTNAME

POD = "app"
EXECS = "/run/execs"
RECORD_EXECS = [
    *("strace", "--follow-forks", "--seccomp-bpf", "--trace=execve,execveat", "--signal=none"),
    *("--string-limit=65536", f"--output={EXECS}"),
]


@dataclass(frozen=True)
class Joined:
    token: tokens.Token
    report: nodeready.Report
    was_ready: bool
    pulled: set[str]
    foreseen: dict[str, int]


@dataclass(frozen=True)
class Pod:
    running_since: float
    container: str
    sandboxes: list[str]


@pytest.fixture(scope="module")
def joined(pytestconfig: pytest.Config) -> Joined:
    session.fresh_guest("trixie")
    nodeready.push()
    token, pulls = tokens.issue(), registry.Pulls()
    # Under strace, the join takes minutes longer.
    under = RECORD_EXECS if pytestconfig.getoption("--all") else []
    foreseen = nodeready.allocatable()

    report = nodeready.run("join", "--yes", "--", *tokens.join_command(token), under=under)

    assert report.code == 0
    return Joined(token, report, cluster.is_ready(HOSTNAME), pulls.images(), foreseen)


@pytest.fixture(scope="module")
def pod(joined: Joined) -> Pod:
    cluster.create_pod(POD)
    container = cluster.wait_until_running(POD)["containerID"]
    return Pod(time.monotonic(), container, observe.sandboxes(POD))


@pytest.fixture
def not_ready(joined: Joined) -> Iterator[None]:
    guest.run("mv", cni.CONFIG_FILE, "/run/cni-config")
    wait_for("the Node to turn NotReady", lambda: not cluster.is_ready(HOSTNAME), timeout=180)
    yield
    guest.run("mv", "/run/cni-config", cni.CONFIG_FILE)
    wait_for("the Node to turn Ready", lambda: cluster.is_ready(HOSTNAME), timeout=180)


def member_state() -> dict[str, str]:
    return observe.files() | observe.invocations("containerd", "kubelet")


def test_join_returns_once_the_node_is_ready(joined: Joined) -> None:
    assert joined.was_ready
    assert joined.report.document["ready"]
    assert joined.report.changed
    assert joined.report.status("cluster.node-ready") == "pass"


def test_join_has_rehearsed(joined: Joined) -> None:
    assert [joined.report.status(f"rehearsal.{name}") for name in ("pod", "network")] == [
        "pass"
    ] * 2


def test_capacity_was_foreseen_to_the_byte(joined: Joined) -> None:
    assert joined.foreseen == cluster.allocatable(HOSTNAME)


def test_pause_comes_from_the_clusters_registry_and_is_pinned(joined: Joined) -> None:
    assert {images.PAUSE, images.KUBE_PROXY} <= joined.pulled
    labels = observe.images()[registry.reference(images.PAUSE)]
    assert "io.cri-containerd.pinned=pinned" in labels


@pytest.mark.extended
def test_token_reaches_no_child(joined: Joined) -> None:
    secret = joined.token.secret
    # The first is nodeready's own command line, into which the token was pasted.
    own, *children = guest.run("grep", "execve", EXECS).splitlines()
    assert secret in own
    assert any("kubeadm" in line and '"join"' in line for line in children)
    assert [line for line in children if secret in line] == []


def test_token_reaches_no_output_or_state(joined: Joined) -> None:
    secret = joined.token.secret
    assert secret not in joined.report.stdout + joined.report.stderr
    assert secret not in guest.run("journalctl", "--no-pager")
    search = guest.attempt("grep", "-rlF", secret, "/var/lib/nodeready", "/etc", "/tmp")
    assert (search.returncode, search.stdout) == (1, "")


@pytest.mark.usefixtures("pod")
@pytest.mark.parametrize("token_state", ["valid", "expired"])
def test_second_join_changes_and_restarts_nothing(token_state: str) -> None:
    token = tokens.issue()
    if token_state == "expired":
        tokens.expire(token)
    before = member_state()

    report = nodeready.run("join", "--yes", "--", *tokens.join_command(token))

    assert (report.code, report.changed) == (0, False)
    assert observe.differences(before, member_state()) == []


@pytest.mark.usefixtures("pod")
def test_member_that_carries_a_pod_has_no_warning() -> None:
    assert nodeready.run("check").faults == {}


@pytest.mark.usefixtures("pod")
def test_check_of_a_healthy_member_starts_no_program() -> None:
    assert nodeready.programs_of_check() == set()


@pytest.mark.usefixtures("pod")
def test_undo_refuses_on_a_member() -> None:
    before = member_state()

    report = nodeready.run("undo", "--yes")

    assert report.code == 1
    assert "leave" in report.stdout + report.stderr
    assert observe.differences(before, member_state()) == []


@pytest.mark.usefixtures("pod")
def test_member_refuses_to_join_another_cluster() -> None:
    join = tokens.join_command(tokens.issue(), pin=keys.pin(keys.folder() / "ca.crt"))
    before = member_state()

    report = nodeready.run("join", "--yes", "--", *join)

    assert (report.code, report.changed) == (1, False)
    assert report.status("cluster.ca") == "fail"
    assert observe.differences(before, member_state()) == []


@pytest.mark.usefixtures("not_ready")
def test_join_fails_on_a_member_that_is_not_ready() -> None:
    join = tokens.join_command(tokens.issue())

    report = nodeready.run("join", "--yes", "--timeout", "10s", "--", *join)

    assert (report.code, report.changed) == (1, False)
    assert report.status("cluster.node-ready") == "fail"


def test_member_is_restarted_only_on_request_and_keeps_its_pod(pod: Pod) -> None:
    guest.run("sed", "-i", "s/pause:3.10.1/pause:3.9/", "/etc/containerd/config.toml")
    guest.run("systemctl", "restart", "containerd")
    wait_for("CRI", lambda: nodeready.run("check", "--only", "containerd.cri").code == 0, 120)
    before, fix = member_state(), ["--yes", "--only", "containerd.sandbox-image"]

    held = nodeready.run("fix", *fix)

    assert [each["needs"] for each in held.document["withheld"]] == ["--allow restart"]
    assert observe.differences(before, member_state()) == []

    allowed = nodeready.run("fix", *fix, "--allow", "restart")

    assert (allowed.code, allowed.faults) == (0, {})
    assert member_state()["containerd InvocationID"] != before["containerd InvocationID"]
    assert observe.sandboxes(POD) == pod.sandboxes


def test_pod_stays_up_for_three_minutes(pod: Pod) -> None:
    # On the wrong cgroup driver, a pod looks healthy for over a minute.
    time.sleep(max(0, pod.running_since + 180 - time.monotonic()))

    status = cluster.container_status(POD)
    assert "running" in status["state"]
    assert (status["restartCount"], status["containerID"]) == (0, pod.container)
    assert len(pod.sandboxes) == 1
    assert observe.sandboxes(POD) == pod.sandboxes
    assert "SandboxChanged" not in cluster.event_reasons(POD)


@pytest.mark.usefixtures("joined")
def test_member_is_ready_again_after_a_reboot() -> None:
    guest.reboot()
    boot = guest.boot_id()
    wait_for("the Node to turn Ready", lambda: cluster.is_ready(HOSTNAME, boot), timeout=300)

    report = nodeready.run("check")

    assert report.code == 0
    for check in ("sysctl.ip-forward", "kernel.modules", "containerd.cri", "cluster.node-ready"):
        assert report.status(check) == "pass", check


@pytest.mark.usefixtures("joined")
def test_leave_erases_only_what_it_has_listed() -> None:
    database, manifest = "/var/lib/etcd/member/snap/db", "/etc/kubernetes/manifests/.theirs.yaml"
    for path in (database, manifest):
        guest.write(path, "precious\n")

    refused = nodeready.run("leave", "--yes")

    assert (refused.code, refused.changed) == (1, False)
    assert manifest in refused.document["refusals"][0]
    guest.run("rm", manifest)
    planned, before = nodeready.run("leave", "--dry-run").document, observe.paths()

    left = nodeready.run("leave", "--yes")

    assert (left.code, guest.run("cat", database)) == (0, "precious\n")
    assert left.document["kept"][0].startswith("/var/lib/etcd, ")
    gone = before - observe.paths()
    assert "/etc/kubernetes/kubelet.conf" in gone
    assert nodeready.unlisted(gone, planned) == set()
