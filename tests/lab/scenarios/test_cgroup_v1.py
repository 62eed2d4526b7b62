"""Debian 11, booted with cgroup v1."""

import re

import pytest

from lab import guest, nodeready, session, software, tokens

VERSION = ["--kubernetes-version", software.KUBERNETES]


def pids_mounts() -> list[str]:
    rows = (line.split() for line in guest.run("cat", "/proc/mounts").splitlines())
    return [row[1] for row in rows if row[2] == "cgroup" and "pids" in row[3].split(",")]


def preflight_complaints() -> set[str]:
    join = tokens.join_command(tokens.issue())
    done = guest.attempt("kubeadm", "join", "phase", "preflight", *join[2:])
    return set(re.findall(r"\[(?:ERROR|WARNING) .*", done.stdout + done.stderr))


@pytest.mark.extended
def test_unmounted_pids_hierarchy() -> None:
    session.fresh_guest("bullseye", "systemd.unified_cgroup_hierarchy=0")
    nodeready.push()
    guest.run("umount", "/sys/fs/cgroup/pids")
    assert pids_mounts() == []

    complaints = preflight_complaints()
    assert any("ip_forward" in line for line in complaints), "the preflight did not run"
    assert [line for line in complaints if "pids" in line.lower()] == []

    check = nodeready.run("check", *VERSION)
    assert (check.code, check.status("cgroup.pids")) == (1, "fail")
    assert check.status("kernel.cgroup-pids") == "pass"

    fix = nodeready.run("fix", "--yes", "--only", "cgroup.pids", *VERSION)
    assert (fix.code, fix.changed) == (0, True)
    assert pids_mounts() == ["/sys/fs/cgroup/pids"]

    guest.reboot()
    assert pids_mounts() == ["/sys/fs/cgroup/pids"]
    assert guest.run("systemctl", "--failed", "--no-legend") == ""
    assert nodeready.run("check", *VERSION).status("cgroup.pids") == "pass"
