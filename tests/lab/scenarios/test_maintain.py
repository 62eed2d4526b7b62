"""`maintain` on a member, with the least RBAC, and `check --publish`. The scenarios share it."""

from collections.abc import Iterator

import pytest

from lab import cluster, cni, guest, images, machines, nodeready, registry, session, tokens
from lab.cluster import Object
from lab.commands import wait_for
from lab.disks import HOSTNAME

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("_member")]

KUBECONFIG = "/root/drain.conf"
DRAIN = ["--yes", "--kubeconfig", KUBECONFIG]


def join() -> None:
    nodeready.push()
    assert nodeready.run("join", "--yes", "--", *tokens.join_command(tokens.issue())).code == 0
    guest.write(KUBECONFIG, cluster.drainers_kubeconfig(), mode="600")


@pytest.fixture(scope="module")
def _member() -> Iterator[None]:
    session.fresh_guest("trixie")
    cni.route_to_pods()
    join()
    yield
    cluster.kubectl("delete", "deployment,poddisruptionbudget", "web", "--ignore-not-found")


def state() -> tuple[bool, list[str]]:
    return cluster.is_cordoned(HOSTNAME), cluster.slots()


def conditions() -> dict[str, Object]:
    return {each["type"]: each for each in cluster.get("node", HOSTNAME)["status"]["conditions"]}


def test_verdict_is_published_beside_the_kubelets_conditions() -> None:
    assert nodeready.run("check", "--publish").code == 0
    assert [conditions()[kind]["status"] for kind in ("NodereadyChecks", "Ready")] == ["True"] * 2
    guest.run("sysctl", "net.ipv4.ip_forward=0")

    assert nodeready.run("check", "--publish").code == 1

    own = conditions()["NodereadyChecks"]
    assert (own["status"], own["reason"]) == ("False", "SysctlIpForward")
    guest.run("sysctl", "net.ipv4.ip_forward=1")


def test_nothing_is_changed_without_a_kubeconfig_a_reason_or_a_controller() -> None:
    without = nodeready.run("maintain", "--yes", "--", "true")
    assert (without.code, "--kubeconfig" in without.stderr) == (2, True)
    idle = nodeready.run("maintain", *DRAIN, "--reboot")
    assert (idle.code, idle.changed) == (0, False)
    cluster.create_pod("bare")
    wait_for("the pod's node", lambda: cluster.get("pod", "bare")["spec"].get("nodeName"), 60)

    refused = nodeready.run("maintain", *DRAIN, "--", "true")

    assert (refused.code, refused.changed, "default/bare" in refused.stdout) == (1, False, True)
    assert state() == (False, [])
    cluster.kubectl("delete", "pod", "bare")


def test_fix_is_made_on_a_drained_node_unless_a_pod_may_not_go() -> None:
    cluster.kubectl("create", "deployment", "web", "--image", registry.reference(images.BUSYBOX))
    # As some CNIs' operators do. Its next pod comes back to the cordoned node.
    tolerant = '{"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}'
    cluster.kubectl("patch", "deployment", "web", "--patch", tolerant)
    cluster.kubectl("rollout", "status", "deployment/web")
    wait_for("one pod", lambda: len(cluster.get("pods", "--selector=app=web")["items"]) == 1, 120)
    cluster.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=1")
    guest.run("sysctl", "net.ipv4.ip_forward=0")
    print(guest.attempt(nodeready.PROGRAM, "maintain", "--dry-run", *DRAIN).stdout)

    held = nodeready.run("maintain", *DRAIN, "--timeout", "3s")

    assert (held.code, "PodDisruptionBudget" in held.document["error"]) == (4, True)
    assert state() == (False, [])
    cluster.kubectl("delete", "pdb", "web")
    [old] = cluster.get("pods", "--selector=app=web")["items"]

    done = nodeready.run("maintain", *DRAIN)

    assert (done.code, done.status("rehearsal.cni"), state()) == (0, "pass", (False, []))
    assert guest.run("sysctl", "-n", "net.ipv4.ip_forward") == "1\n"
    assert not cluster.get("pod", old["metadata"]["name"])
    cluster.kubectl("delete", "deployment", "web", "--cascade=foreground")


def test_node_that_a_command_has_broken_stays_out_until_it_is_mended() -> None:
    breaks = ["--timeout", "30s", "--", "sysctl", "net.ipv4.ip_forward=0"]

    broken = nodeready.run("maintain", *DRAIN, *breaks)

    assert (broken.code, state()) == (4, (True, [HOSTNAME]))
    assert broken.document["error"].startswith("sysctl.ip-forward")
    assert "nodeready has cordoned" in nodeready.run("check").findings["cluster.cordon"]["summary"]
    assert (nodeready.run("maintain", *DRAIN).code, state()) == (0, (False, []))


def test_cordon_of_somebody_elses_stays() -> None:
    assert nodeready.run("maintain", *DRAIN, "--", "false").code == 4
    cluster.kubectl("uncordon", HOSTNAME)
    cluster.kubectl("cordon", HOSTNAME)

    assert (nodeready.run("maintain", *DRAIN).code, state()) == (0, (True, []))
    cluster.kubectl("uncordon", HOSTNAME)


def test_reboot_that_would_not_come_back_is_refused_before_the_drain() -> None:
    guest.shell("cp /etc/fstab /run; echo '/dev/vdz /srv ext4 defaults 0 2' >>/etc/fstab")

    refused = nodeready.run("maintain", *DRAIN, "--force-reboot")

    assert (refused.code, "/dev/vdz" in refused.document["operation"]["refusal"]) == (1, True)
    assert state() == (False, [])
    guest.shell(f"cp /run/fstab /etc; cp {KUBECONFIG} /run/drain.conf")
    words = ["--yes", "--kubeconfig", "/run/drain.conf", "--reboot", "--", "true"]
    assert (nodeready.run("maintain", *words).code, state()) == (1, (False, []))


def test_reboot_with_a_budget_of_one_holds_a_second_node_back() -> None:
    with session.second_guest():
        with machines.on(machines.SECOND):
            join()
            guest.run("touch", "/run/reboot-required")
        guest.run("touch", "/run/reboot-required")
        boot = guest.boot_id()

        assert nodeready.run("maintain", *DRAIN, "--reboot").code == 3

        with machines.on(machines.SECOND):
            held = nodeready.run("maintain", *DRAIN, "--reboot")
        assert (held.code, held.changed) == (1, False)
        assert HOSTNAME in held.document["operation"]["refusal"]
        assert not cluster.is_cordoned(machines.SECOND.hostname)
        guest.await_reboot(boot)
        wait_for("the node to be given back", lambda: state() == (False, []), timeout=600, every=3)
        with machines.on(machines.SECOND):
            assert nodeready.run("maintain", *DRAIN, "--reboot", "--dry-run").changed
    assert nodeready.run("maintain", *DRAIN, "--reboot").changed is False
