"""nodeready for arm64, on an arm64 guest."""

import pytest

from lab import arm64, cri, guest, nodeready, observe

pytestmark = pytest.mark.extended

MENDED = ["sysctl.ip-forward", "kernel.modules", "host.swap", "containerd.cgroup-driver"]


def test_check_fix_and_undo() -> None:
    program = arm64.binary().read_bytes()
    arm64.start()
    guest.write(nodeready.PROGRAM, program, mode="755")
    guest.shell("""
        dd if=/dev/zero of=/swap bs=1M count=8; chmod 600 /swap; busybox mkswap /swap; swapon /swap
        echo '/swap none swap sw 0 0' >>/etc/fstab
    """)
    assert guest.run("uname", "-m") == "aarch64\n"
    node = ["--profile", "kubeadm", "--kubernetes-version", "1.34.3"]
    before = observe.files() | observe.swaps()

    check = nodeready.run("check", *node)

    assert set(MENDED) <= check.faults.keys()
    for id in ("host.platform", "kernel.config", "cgroup.memory", "containerd.cri"):
        assert check.status(id) == "pass", id
    plan = nodeready.run("fix", "--dry-run", "--install-from=download", "--only=kubelet.*", *node)
    assert "/linux/arm64/kubelet" in plan.stdout

    fix = nodeready.run("fix", "--yes", *node, *(f"--only={id}" for id in MENDED))

    assert (fix.code, [fix.status(id) for id in MENDED]) == (0, ["pass"] * len(MENDED))
    assert (observe.sysctls()["net.ipv4.ip_forward"], observe.swaps()) == ("1", {})
    assert "module br_netfilter" in observe.modules()
    assert cri.config()["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"] is True

    assert nodeready.run("undo", "--yes").code == 0
    assert observe.differences(before, observe.files() | observe.swaps()) == []
    assert observe.sysctls()["net.ipv4.ip_forward"] == "0"
