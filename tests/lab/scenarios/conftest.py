from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from lab import cluster, commands, files, guest, k3s, nodeready, session, tokens
from lab.cache import REPOSITORY
from lab.commands import LabError


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all", action="store_true", help="also run the extended scenarios")
    parser.addoption("--keep", action="store_true", help="leave the lab up, for scripts/lab")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("extended") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="needs --all"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds to a failure what the next scenario's guest would wipe out."""
    report = yield
    if report.failed and guest.is_running():
        report.sections.append(("guest's console", guest.console()[-3000:]))
        journal = "journalctl --no-pager --lines=30 -u containerd -u kubelet -u k3s-agent -u k3s"
        sources = {
            "guest's journal": guest.ssh_command(journal),
            "cluster": cluster.kubectl_command("get", "nodes,pods,events", "--all-namespaces"),
        }
        for title, argv in sources.items():
            try:
                report.sections.append((title, commands.run(*argv, timeout=30)))
            except LabError as error:
                report.sections.append((title, str(error)))
    return report


@pytest.fixture(scope="session", autouse=True)
def _lab(pytestconfig: pytest.Config) -> Iterator[None]:
    nodeready.binary()
    with session.running(keep=pytestconfig.getoption("--keep")):
        yield


@pytest.fixture
def debian13() -> None:
    """A stock Debian 13 guest with nodeready on it."""
    session.fresh_guest("trixie")
    nodeready.push()


@pytest.fixture
def cluster_flags(debian13: None) -> list[str]:
    return nodeready.cluster_flags(tokens.issue())


@pytest.fixture(scope="module")
def _saved_bare() -> None:
    session.bare_guest()
    nodeready.push()
    guest.save("bare")


@pytest.fixture
def bare(_saved_bare: None) -> None:
    """A Debian 13 guest with nodeready, and no containerd, kubeadm or kubelet.

    A module that uses it can start no other guest.
    """
    guest.restore("bare")
    cluster.forget_nodes()


@pytest.fixture(scope="module")
def dist(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """What scripts/package makes of the binary under test."""
    folder = tmp_path_factory.mktemp("dist")
    binary = f"NODEREADY_BINARY={nodeready.binary()}"
    commands.run("env", binary, REPOSITORY / "scripts/package", folder)
    return folder


@pytest.fixture(scope="module")
def _k3s_release() -> Iterator[None]:
    with files.serving(k3s.release()):
        yield
