"""A host whose CPUs are all taken is slow, not broken."""

import pytest

from lab import cluster, guest, nodeready
from lab.disks import HOSTNAME

LOOPS = 6


@pytest.fixture(autouse=True)
def _stock_scheduler(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(guest, "is_calmed", False)


@pytest.mark.extended
def test_busy_host_gets_the_findings_of_an_idle_one_and_joins(cluster_flags: list[str]) -> None:
    idle = nodeready.run("check", *cluster_flags)
    statuses = {check: idle.status(check) for check in idle.findings}
    for _ in range(LOOPS):
        guest.run("systemd-run", "--quiet", "sh", "-c", "while :; do :; done")

    for _ in range(10):
        busy = nodeready.run("check", *cluster_flags)
        assert {check: busy.status(check) for check in busy.findings} == statuses

    assert nodeready.run("join", "--yes", *cluster_flags).code == 0
    assert cluster.is_ready(HOSTNAME)
    assert nodeready.run("check").document["verdict"] == "ready"
