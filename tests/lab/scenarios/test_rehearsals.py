"""The rehearsals catch what no check can, and leave nothing."""

import pytest

from lab import guest, nodeready, observe, session, tokens
from lab.commands import wait_for

pytestmark = pytest.mark.extended

REHEARSE = ["--rehearse", "--only", "rehearsal.*"]
# It answers for its version, as a runc does that fails only on a real container.
BROKEN_RUNC = """#!/bin/sh
for word; do
    [ "$last" != --log ] || log=$word
    last=$word
    [ "$word" = create ] || continue
    echo '{"level": "error", "msg": "cannot load seccomp filter"}' >"$log"
    exit 1
done
exec /usr/sbin/runc.real "$@"
"""


@pytest.fixture(scope="module")
def _saved() -> list[str]:
    session.fresh_guest("trixie")
    nodeready.push(with_failpoints=True)
    flags = nodeready.cluster_flags(tokens.issue())
    assert nodeready.run("fix", "--yes", *flags).code == 0
    guest.save("fixed")
    return flags


@pytest.fixture
def flags(_saved: list[str]) -> list[str]:
    guest.restore("fixed")
    return _saved


def rehearse(*words: str) -> nodeready.Report:
    before = observe.scratch()
    report = nodeready.run("check", *REHEARSE, *words)
    wait_for("nothing to be left", lambda: observe.scratch() == before, timeout=20)
    return report


def test_healthy_host_passes(flags: list[str]) -> None:
    report = rehearse(*flags)

    statuses = [report.status(f"rehearsal.{name}") for name in ("pod", "network", "gpu")]
    assert (report.code, statuses) == (0, ["pass", "pass", "skip"])
    assert len(nodeready.run("history").document["runs"]) == 1


def test_broken_runc_stops_the_join(flags: list[str]) -> None:
    runc = guest.shell("command -v runc").strip()
    guest.run("mv", runc, "/usr/sbin/runc.real")
    guest.write(runc, BROKEN_RUNC, mode="755")
    assert nodeready.run("check", *flags).code == 0

    assert rehearse(*flags).faults == {"rehearsal.pod": None}
    join = nodeready.run("join", "--yes", *flags)

    assert (join.code, join.document["joined"]) == (1, None)
    assert "cannot load seccomp filter" in join.findings["rehearsal.pod"]["summary"]


def test_sandbox_in_the_wrong_cgroup(flags: list[str]) -> None:
    guest.shell("sed -i /SystemdCgroup/d /etc/containerd/config.toml; systemctl restart containerd")

    report = rehearse(*flags, "--skip", "containerd.cgroup-driver")

    assert "lands outside" in report.findings["rehearsal.pod"]["summary"]


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("iptables -A FORWARD -j REJECT", "fail"),
        ("iptables-legacy -A FORWARD -s 10.244.0.0/16 -j DROP", "fail"),
        ("iptables -P FORWARD DROP", "warn"),
        ("iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT; iptables -A FORWARD -j DROP", "pass"),
    ],
)
def test_rule_that_drops_forwarded_traffic(flags: list[str], rule: str, status: str) -> None:
    guest.shell(rule)

    finding = rehearse(*flags, "--skip", "rehearsal.pod").findings["rehearsal.network"]

    assert finding["status"] == status
    assert status == "pass" or "FORWARD" in finding["evidence"][0]["text"]


@pytest.mark.parametrize("point", ["started a sandbox", "made the scratch bridge"])
def test_kill_leaves_nothing(flags: list[str], point: str) -> None:
    before = observe.scratch()

    killed = nodeready.run("check", *REHEARSE, *flags, under=["env", f"FAILPOINT=SIGKILL@{point}"])

    assert killed.stdout == ""
    wait_for("nothing to be left", lambda: observe.scratch() == before, timeout=60)


@pytest.mark.parametrize(
    ("point", "kind"), [("started a sandbox", "containers"), ("scratch bridge", "links")]
)
def test_next_run_clears_up_where_both_processes_were_killed(
    flags: list[str], point: str, kind: str
) -> None:
    before = observe.scratch()
    killing = f"FAILPOINT='SIGKILL@{point}' \"$@\"; pkill -KILL -f 'clear-[r]ehearsal'"
    nodeready.run("check", *REHEARSE, *flags, under=["sh", "-c", killing, "-"])
    left = observe.differences(before, observe.scratch())
    assert kind in {difference.split(":")[0] for difference in left}

    assert nodeready.run("fix", "--yes", *flags).code == 0

    wait_for("nothing to be left", lambda: observe.scratch() == before, timeout=20)
