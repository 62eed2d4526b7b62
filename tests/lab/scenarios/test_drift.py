"""The timer's unit under the real systemd, and its file in the real node_exporter."""

import pytest

from lab import guest, nodeready, session
from lab.cache import REPOSITORY
from lab.commands import wait_for

pytestmark = pytest.mark.extended


def test_node_exporter_reads_what_the_unit_writes() -> None:
    session.fresh_guest("trixie+cloud")
    nodeready.push()
    for unit in (REPOSITORY / "integrations/systemd").iterdir():
        guest.write(f"/etc/systemd/system/{unit.name}", unit.read_text())
    guest.shell("""
        systemctl daemon-reload
        systemctl start prometheus-node-exporter nodeready-prometheus.timer nodeready-nfd.timer
        systemctl start nodeready-prometheus.service nodeready-nfd.service
    """)

    def scrape() -> str:
        return guest.attempt("curl", "-fsS", "http://127.0.0.1:9100/metrics").stdout

    metrics = wait_for("node_exporter", scrape, timeout=120).splitlines()

    assert {"node_textfile_scrape_error 0", "nodeready_ready 0"} <= set(metrics)
    judged = [each for each in nodeready.run("check").findings.values() if each["status"] != "skip"]
    expected = {
        f'nodeready_check_status{{check="{e["id"]}",status="{e["status"]}"}} 1' for e in judged
    }
    assert {line for line in metrics if line.startswith("nodeready_check_status")} == expected
    labels = guest.run("cat", "/etc/kubernetes/node-feature-discovery/features.d/nodeready")
    assert "/sysctl.ip-forward=fail\n" in labels
