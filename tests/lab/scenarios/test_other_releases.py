"""The other generations of containerd: 1.6 in Debian 12, and 2 in Debian testing."""

import pytest

from lab import cluster, images, nodeready, registry, session, tokens
from lab.disks import HOSTNAME


@pytest.mark.extended
@pytest.mark.parametrize(("suite", "containerd"), [("bookworm", "1.6."), ("forky", "2.")])
def test_stock_host_joins_and_runs_a_pod(suite: str, containerd: str) -> None:
    session.fresh_guest(suite)
    nodeready.push()
    pulls = registry.Pulls()

    report = nodeready.run("join", "--yes", "--", *tokens.join_command(tokens.issue()))

    assert report.code == 0
    assert cluster.is_ready(HOSTNAME)
    assert images.PAUSE in pulls.images()
    runtime = cluster.get("node", HOSTNAME)["status"]["nodeInfo"]["containerRuntimeVersion"]
    assert runtime.startswith(f"containerd://{containerd}")
    cluster.create_pod("app")
    assert cluster.wait_until_running("app")["restartCount"] == 0
    assert nodeready.run("check").code == 0
