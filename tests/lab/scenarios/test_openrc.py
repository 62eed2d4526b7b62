"""Debian under OpenRC, with services for containerd and the kubelet in the manner of Alpine's."""

import pytest

from lab import cluster, guest, nodeready, session, tokens
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended


def test_join_carries_on_after_a_reboot_and_leave_takes_it_back() -> None:
    session.fresh_guest("trixie+openrc")
    nodeready.push()
    guest.boot_through_grub("cgroup_disable=pids")
    boot, token = guest.boot_id(), tokens.issue()

    join = nodeready.run("join", "--yes", "--reboot", "--", *tokens.join_command(token))

    assert (join.code, join.document["rebooting"]) == (3, True)
    guest.await_reboot(boot)
    assert nodeready.resumed()["exit"] == 0
    assert cluster.is_ready(HOSTNAME, guest.boot_id())
    nodeready.assert_no_resume_is_left(token.secret)
    cluster.create_pod("app")
    assert cluster.wait_until_running("app")["restartCount"] == 0
    assert " shared:" in guest.run("grep", " / / ", "/proc/1/mountinfo").splitlines()[0]
    assert nodeready.run("check").faults == {}

    guest.run("rc-service", "containerd", "stop")
    assert nodeready.run("check").faults["containerd.service"] is None
    assert nodeready.run("fix", "--yes", "--allow", "restart").code == 0
    cluster.kubectl("delete", "pod", "app")
    assert nodeready.run("leave", "--yes").code == 0
    assert guest.attempt("pgrep", "-x", "kubelet|containerd-shim").returncode == 1
