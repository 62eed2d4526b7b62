"""A second k3s server joins, and leaves without taking etcd's quorum along."""

import pytest

from lab import guest, k3s, k3s_etcd, nodeready, observe
from lab.commands import wait_for
from lab.disks import HOSTNAME
from lab.k3s_stand_in import real_or_stand_in

pytestmark = pytest.mark.usefixtures("_k3s_release")

# It leads to the server that is leaving.
LEAVE = ["leave", "--control-plane", "--kubeconfig", "/etc/rancher/k3s/k3s.yaml", "--yes"]


def join(server: k3s.Server, *more: str) -> nodeready.Report:
    return nodeready.run("join", *k3s.flags(server.token()), "--role", "control-plane", *more)


def test_sqlite_takes_no_second_server() -> None:
    k3s.fresh_guest()
    with real_or_stand_in().running() as server:
        report = join(server)

    assert (report.code, report.changed) == (1, False)
    assert "no embedded etcd" in report.findings["cluster.settings"]["summary"]


@pytest.mark.extended
@pytest.mark.parametrize("leads", [False, True], ids=["follower", "leader"])
def test_second_server_leaves_and_the_first_still_answers(leads: bool) -> None:
    k3s.fresh_guest()
    k3s_etcd.give_to_the_guest()
    with real_or_stand_in(has_etcd=True).running() as server:
        [first] = k3s_etcd.members()
        guest.write("/etc/agent-token", server.agent_password, mode="600")
        own = ["--k3s-arg", "agent-token-file=/etc/agent-token"]
        if leads:
            # It dies as one of two voters, so the cluster cannot be asked about the next try.
            misspelt = join(
                server, *own, "--kubelet-arg", "max-pod=20", "--skip", "kubelet.[cs][oe]*"
            )
            assert "unknown flag: --max-pod" in misspelt.stdout
            guest.run("systemctl", "stop", "k3s")
            assert not k3s_etcd.takes_a_write()

        joined = join(server, *own)

        assert (joined.code, server.is_ready(HOSTNAME)) == (0, True)
        [second] = [member for member in k3s_etcd.members() if member["ID"] != first["ID"]]
        assert not second.get("isLearner")
        if leads:
            k3s_etcd.hand_over(second)
            assert k3s_etcd.leader() == second["ID"]
        else:
            before = observe.invocations("k3s")
            with k3s_etcd.frozen():
                refused = nodeready.run("leave", "--control-plane", "--yes")
            assert (refused.code, refused.changed) == (1, False)
            assert "no quorum without this server" in refused.document["refusals"][0]
            assert k3s.IS_REAL or observe.invocations("k3s") == before
            wait_for("etcd to have its quorum again", k3s_etcd.takes_a_write, timeout=120)

        left = nodeready.run(*LEAVE)

        assert left.code == 0
        assert left.document["changes"][1].startswith(f"remove the etcd member {second['name']}")
        assert [member["ID"] for member in k3s_etcd.members()] == [first["ID"]]
        assert k3s_etcd.takes_a_write()
        assert not server.get("node", HOSTNAME)
        guest.shell("test ! -e /var/lib/rancher/k3s")
