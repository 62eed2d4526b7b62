"""The timer's unit under the real systemd, and its file in the real node_exporter and promtool."""

import json
from pathlib import Path

import pytest

from lab import commands, guest, nodeready, session, software
from lab.cache import REPOSITORY
from lab.commands import wait_for

pytestmark = pytest.mark.extended


def test_promtool_takes_the_metrics_and_the_rules_fire(tmp_path: Path) -> None:
    promtool = software.debian("promtool", "trixie", "extract", ["promtool"]) / "usr/bin/promtool"
    commands.run(
        "install", "-D", "/dev/stdin", tmp_path / "proc/sys/net/ipv4/ip_forward", stdin="0"
    )
    words = ["check", f"--root={tmp_path}", "--format=prometheus", "--only=sysctl.ip-forward"]
    own = commands.attempt(nodeready.binary(), *words).stdout.splitlines()
    commands.run(promtool, "check", "metrics", stdin="\n".join([*own, ""]))
    failing = next(line for line in own if "ip-forward" in line).removesuffix(" 1")
    stamp = "nodeready_last_check_timestamp_seconds"
    assert any(line.startswith(f"{stamp} ") for line in own)
    series = [{"series": failing, "values": "1x60"}, {"series": stamp, "values": "0x60"}]
    firing = [
        {
            "expr": 'count(ALERTS{alertstate="firing"}) or vector(0)',
            "eval_time": time,
            "exp_samples": [{"labels": "{}", "value": number}],
        }
        for time, number in {"10m": 0, "20m": 1, "40m": 2}.items()
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": firing}
    rules = [str(REPOSITORY / "integrations/prometheus/rules.yml")]
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": rules, "tests": [case]}))
    commands.run(promtool, "test", "rules", tmp_path / "test.json")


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
