"""A bare host joins k3s as an agent, or is told why it cannot."""

import math
from collections.abc import Iterator

import pytest

from lab import files, guest, k3s, keys, nodeready, observe, releases
from lab.disks import HOSTNAME

pytestmark = pytest.mark.usefixtures("bare", "_release")

CAUSES = ("cluster.reachable", "cluster.ca", "cluster.token")
CONFIG = "/etc/rancher/k3s/config.yaml"
# The lab has none of k3s's images, and the stand-in has no containerd.
SKIPPED = "images.*" if k3s.IS_REAL else "images.*,containerd.cri"
COMMON = ["--yes", "--download-mirror", releases.URL, "--skip", SKIPPED]

needs_stand_in = pytest.mark.skipif(k3s.IS_REAL, reason="needs the stand-in's log or controls")


@pytest.fixture(scope="module")
def _release() -> Iterator[None]:
    with files.serving(k3s.release()):
        yield


@pytest.fixture
def server() -> Iterator[k3s.Server]:
    with (k3s.Real() if k3s.IS_REAL else k3s.StandIn()).running() as running:
        yield running


@pytest.fixture
def stand_in() -> Iterator[k3s.StandIn]:
    with k3s.StandIn().running() as running:
        yield running


def flags(token: str, with_version: bool = True) -> list[str]:
    """Puts the token's file on the guest."""
    guest.write("/run/join-token", f"{token}\n", mode="600")
    named = [*COMMON, "--profile", "k3s", "--server", k3s.URL, "--token-file", "/run/join-token"]
    return [*named, "--kubernetes-version", k3s.version()] if with_version else named


def state() -> dict[str, str]:
    return observe.files() | observe.programs() | observe.invocations("k3s-agent")


def assert_joined(report: nodeready.Report, server: k3s.Server) -> None:
    assert (report.code, report.changed) == (0, True)
    assert report.status("cluster.node-ready") == "pass"
    assert server.node(HOSTNAME)["status"]["nodeInfo"]["kubeletVersion"] == f"v{k3s.version()}"
    assert guest.run("systemctl", "is-active", "k3s-agent") == "active\n"
    assert guest.run("systemctl", "is-enabled", "k3s-agent") == "enabled\n"


def assert_refused(words: list[str], cause: str) -> nodeready.Report:
    before = state()

    report = nodeready.run("join", *words)

    assert (report.code, report.changed) == (1, False)
    assert [check for check in CAUSES if report.status(check) == "fail"] == [cause]
    assert observe.differences(before, state()) == []
    return report


def assert_got_no_secret(server: k3s.StandIn) -> None:
    assert "/cacerts" in [request.path for request in server.requests]
    for request in server.requests:
        assert "Authorization" not in request.headers
        assert server.password not in f"{request.path}{request.headers}{request.body!r}"


def test_join_and_second_join(server: k3s.Server) -> None:
    own = '# The operator\'s own.\nnode-label: ["rack=a1"]\n'
    guest.write(CONFIG, own)
    join = [*flags(server.token()), "--node-label", "tier=gpu"]

    report = nodeready.run("join", *join)

    assert_joined(report, server)
    labels = server.node(HOSTNAME)["metadata"]["labels"]
    assert (labels["rack"], labels["tier"]) == ("a1", "gpu")
    assert guest.run("cat", CONFIG) == own
    assert server.password not in report.stdout + report.stderr + guest.run("journalctl")
    holders = guest.run("grep", "-rlF", server.password, "/etc", "/var/lib/nodeready", "/tmp")
    assert holders.split() == ["/etc/rancher/k3s/nodeready-token"]
    assert guest.run("stat", "--format=%a", holders.strip()) == "600\n"
    joined = state()

    again = nodeready.run("join", *join)

    assert (again.code, again.changed) == (0, False)
    assert observe.differences(joined, state()) == []


@pytest.mark.extended
def test_leave_keeps_a_volumes_data_and_removes_the_password(server: k3s.Server) -> None:
    assert_joined(nodeready.run("join", *flags(server.token())), server)
    volume = "/var/lib/kubelet/plugins/example"
    guest.shell(
        f"mkdir -p /srv/data {volume}; touch /srv/data/file; mount --bind /srv/data {volume}"
    )

    left = nodeready.run("leave", "--yes")

    assert (left.code, left.document["commands"][1]) == (0, f"kubectl delete node {HOSTNAME}")
    assert "remove /etc/rancher/node/password" in left.document["changes"]
    guest.shell("test -e /srv/data/file; test ! -e /usr/local/bin/k3s; test ! -e /etc/rancher/k3s")


def test_pasted_bootstrap_token_needs_no_version(server: k3s.Server) -> None:
    pasted = ["k3s", "agent", "--server", k3s.URL, "--token", server.bootstrap_token()]
    assert_joined(nodeready.run("join", *COMMON, "--", *pasted), server)


@needs_stand_in
def test_join_waits_for_a_server_that_is_starting(stand_in: k3s.StandIn) -> None:
    stand_in.starting_for = 3
    variables = ["env", f"K3S_URL={k3s.URL}", f"K3S_TOKEN={stand_in.token()}"]

    report = nodeready.run("join", *COMMON, "--kubernetes-version", k3s.version(), under=variables)

    assert_joined(report, stand_in)
    asked = [(request.path, "Authorization" in request.headers) for request in stand_in.probes()]
    assert asked[:2] == [("/cacerts", False), ("/ping", False)]
    assert asked.count(("/v1-k3s/readyz", True)) > 3
    assert [path for path, _ in asked if path.endswith("-kubelet.crt")] == []
    assert stand_in.password not in guest.run("cat", "/etc/systemd/system/k3s-agent.service.env")


@needs_stand_in
def test_server_that_never_finishes_starting(stand_in: k3s.StandIn) -> None:
    stand_in.starting_for = math.inf
    report = assert_refused([*flags(stand_in.token()), "--timeout", "5s"], "cluster.reachable")
    assert "starting" in report.findings["cluster.reachable"]["summary"]


def test_wrong_hash(server: k3s.Server) -> None:
    assert_refused(flags(server.token(ca=keys.folder() / "ca.crt")), "cluster.ca")
    if isinstance(server, k3s.StandIn):
        assert_got_no_secret(server)


@needs_stand_in
def test_server_whose_certificate_is_not_from_the_ca_that_it_shows() -> None:
    server = k3s.StandIn()
    with server.running(keys.authority(k3s.FOLDER / "other")):
        assert_refused(flags(server.token()), "cluster.ca")
    assert_got_no_secret(server)


def test_wrong_token(server: k3s.Server) -> None:
    assert_refused(flags(server.token(password="mistyped")), "cluster.token")


def test_rejected_node_password_is_not_waited_out(server: k3s.Server) -> None:
    server.take_name(HOSTNAME)

    # Longer than the lab lets any command run.
    report = nodeready.run("join", *flags(server.token()), "--timeout", "60m")

    assert (report.code, report.status("cluster.node-name")) == (1, "fail")
    assert not server.node(HOSTNAME)


def test_password_token_and_no_version(server: k3s.Server) -> None:
    join = flags(server.token(), with_version=False)
    before = state()

    report = nodeready.run("join", *join)

    assert report.code == 2
    assert "kubernetes-version" in report.stderr
    assert observe.differences(before, state()) == []
