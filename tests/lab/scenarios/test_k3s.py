"""A bare host is told why it cannot join k3s, and joins once that is corrected."""

import math
from collections.abc import Iterator

import pytest

from lab import guest, k3s, keys, network, nodeready, observe
from lab.disks import HOSTNAME
from lab.k3s import flags
from lab.k3s_stand_in import StandIn, real_or_stand_in

pytestmark = pytest.mark.usefixtures("_k3s_release")

CAUSES = ("cluster.reachable", "cluster.ca", "cluster.token")
# Longer than the lab lets any command run, so a join that only waits fails its scenario.
PATIENT = ["--timeout", "60m"]

needs_stand_in = pytest.mark.skipif(k3s.IS_REAL, reason="needs the stand-in's log or controls")


@pytest.fixture(autouse=True)
def _guest() -> None:
    k3s.fresh_guest()


@pytest.fixture
def server() -> Iterator[k3s.Server]:
    with real_or_stand_in().running() as running:
        yield running


@pytest.fixture
def stand_in() -> Iterator[StandIn]:
    with StandIn().running() as running:
        yield running


def state() -> dict[str, str]:
    return observe.files() | observe.programs() | observe.invocations("k3s-agent")


def assert_joined(report: nodeready.Report, server: k3s.Server, name: str = HOSTNAME) -> None:
    assert (report.code, report.changed) == (0, True)
    assert server.is_ready(name)


def assert_refused(words: list[str], cause: str) -> nodeready.Report:
    before = state()

    report = nodeready.run("join", *words)

    assert (report.code, report.changed) == (1, False)
    assert [check for check in CAUSES if report.status(check) == "fail"] == [cause]
    assert observe.differences(before, state()) == []
    return report


def assert_got_no_secret(server: StandIn) -> None:
    assert "/cacerts" in [request.path for request in server.requests]
    for request in server.requests:
        assert "Authorization" not in request.headers
        assert server.password not in f"{request.path}{request.headers}{request.body!r}"


@pytest.mark.extended
def test_each_mistake_is_named_and_a_corrected_join_gets_past_it(server: k3s.Server) -> None:
    """All of it at a name that the server's certificate does not list."""
    guest.shell(f"echo {network.LAB_ADDRESS} k3s.example >>/etc/hosts")
    alias = f"https://k3s.example:{k3s.PORT}"
    server.take_name(HOSTNAME)

    assert_refused(flags(server.token(ca=keys.folder() / "ca.crt"), alias), "cluster.ca")
    assert_refused(flags(server.token(password="mistyped"), alias), "cluster.token")

    join = [*flags(server.token(), alias), *PATIENT]
    duplicate = nodeready.run("join", *join)
    assert (duplicate.code, duplicate.status("cluster.node-name")) == (1, "fail")
    assert not server.get("node", HOSTNAME)

    join += ["--node-name", "worker2"]
    misspelt = nodeready.run(
        "join", *join, "--kubelet-arg", "max-pod=20", "--skip", "kubelet.[cs][oe]*"
    )
    assert misspelt.code != 0
    assert "unknown flag: --max-pod" in misspelt.stdout

    assert_joined(nodeready.run("join", *join, "--kubelet-arg", "max-pods=20"), server, "worker2")
    assert server.get("node", "worker2")["status"]["capacity"]["pods"] == "20"
    assert nodeready.run("check").code == 0


@pytest.mark.extended
def test_pasted_bootstrap_token_needs_no_version(server: k3s.Server) -> None:
    pasted = ["k3s", "agent", "--server", k3s.URL, "--token", server.bootstrap_token()]
    assert_joined(nodeready.run("join", *k3s.FROM_THE_LAB, "--", *pasted), server)


@pytest.mark.extended
@needs_stand_in
def test_join_waits_for_a_server_that_is_starting(stand_in: StandIn) -> None:
    stand_in.starting_for = 3
    variables = ["env", f"K3S_URL={k3s.URL}", f"K3S_TOKEN={stand_in.token()}"]

    report = nodeready.run(
        "join", *k3s.FROM_THE_LAB, "--kubernetes-version", k3s.version(), under=variables
    )

    assert_joined(report, stand_in)
    asked = [(request.path, "Authorization" in request.headers) for request in stand_in.probes()]
    assert asked[:2] == [("/cacerts", False), ("/ping", False)]
    assert asked.count(("/v1-k3s/readyz", True)) > 3
    assert [path for path, _ in asked if path.endswith("-kubelet.crt")] == []
    assert stand_in.password not in guest.run("cat", "/etc/systemd/system/k3s-agent.service.env")


@needs_stand_in
def test_server_that_never_finishes_starting(stand_in: StandIn) -> None:
    stand_in.starting_for = math.inf
    report = assert_refused([*flags(stand_in.token()), "--timeout", "5s"], "cluster.reachable")
    assert "starting" in report.findings["cluster.reachable"]["summary"]


def test_wrong_hash(server: k3s.Server) -> None:
    assert_refused(flags(server.token(ca=keys.folder() / "ca.crt")), "cluster.ca")
    if isinstance(server, StandIn):
        assert_got_no_secret(server)


@needs_stand_in
def test_server_whose_certificate_is_not_from_the_ca_that_it_shows() -> None:
    server = StandIn()
    with server.running(keys.authority(k3s.FOLDER / "other")):
        assert_refused(flags(server.token()), "cluster.ca")
    assert_got_no_secret(server)


def test_wrong_token(server: k3s.Server) -> None:
    assert_refused(flags(server.token(password="mistyped")), "cluster.token")


def test_password_token_and_no_version(server: k3s.Server) -> None:
    join = flags(server.token(), with_version=False)
    before = state()

    report = nodeready.run("join", *join)

    assert report.code == 2
    assert "kubernetes-version" in report.stderr
    assert observe.differences(before, state()) == []
