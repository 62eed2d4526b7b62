"""`check`, `fix` and `undo` on a Debian 13 host that has not joined."""

import pytest

from lab import guest, images, nodeready, observe, registry

PAUSE = registry.reference(images.PAUSE)
KUBE_PROXY = registry.reference(images.KUBE_PROXY)


def turn_swap_on() -> None:
    guest.shell("""
        fallocate --length 64M /swapfile
        chmod 600 /swapfile
        mkswap /swapfile
        echo '/swapfile none swap sw 0 0' >>/etc/fstab
        systemctl daemon-reload
        swapon --all
    """)


@pytest.mark.extended
def test_check_names_what_is_wrong_and_a_dry_run_changes_nothing(cluster_flags: list[str]) -> None:
    turn_swap_on()
    before = observe.state() | observe.invocations("containerd")

    check = nodeready.run("check", *cluster_flags)
    dry_run = nodeready.run("fix", "--dry-run", *cluster_flags)

    assert (check.code, check.changed) == (1, False)
    for fault in ("sysctl.ip-forward", "containerd.cgroup-driver", "host.swap"):
        assert check.status(fault) == "fail", fault
    assert check.status("containerd.sandbox-image") in ("fail", "warn")
    assert (dry_run.code, dry_run.changed) == (1, True)
    assert observe.differences(before, observe.state() | observe.invocations("containerd")) == []
    assert observe.images() == {}


def test_fix_acts_once_and_undo_gives_everything_back(cluster_flags: list[str]) -> None:
    turn_swap_on()
    # An unusual mode and owner, which both the edit and its undoing must keep.
    config = "/etc/containerd/config.toml"
    guest.run("chown", "root:adm", config)
    guest.run("chmod", "640", config)
    stock = observe.state()

    fix = nodeready.run("fix", "--yes", *cluster_flags)

    assert (fix.code, fix.changed) == (0, True)
    fixed = observe.state() | observe.invocations("containerd")
    assert fixed["net.ipv4.ip_forward"] == "1"
    assert "module br_netfilter" in fixed
    assert "swap /swapfile" not in fixed
    assert fixed["/etc/fstab"] != stock["/etc/fstab"]
    assert fixed[config].startswith("-rw-r----- 0:4 ")

    again = nodeready.run("fix", "--yes", *cluster_flags)

    assert (again.code, again.changed) == (0, False)
    assert observe.differences(fixed, observe.state() | observe.invocations("containerd")) == []

    assert nodeready.programs_of_check(*cluster_flags) == set()
    guest.run("touch", "/usr/bin/kubelet")
    assert nodeready.programs_of_check(*cluster_flags) == {"kubelet"}

    undo = nodeready.run("undo", "--yes")

    assert undo.code == 0
    assert observe.differences(stock, observe.state()) == []
    for image in (PAUSE, KUBE_PROXY):
        assert any(image in line for line in undo.document["left"]), image
    assert {PAUSE, KUBE_PROXY} <= observe.images().keys()


@pytest.mark.extended
def test_stopped_and_disabled_containerd(cluster_flags: list[str]) -> None:
    guest.run("systemctl", "disable", "--now", "containerd")
    broken = observe.state()
    assert nodeready.run("check", *cluster_flags).status("containerd.service") == "fail"

    fix = nodeready.run("fix", "--yes", "--allow", "restart", *cluster_flags)

    assert (fix.code, fix.status("containerd.service")) == (0, "pass")
    services = observe.services()
    assert services["containerd ActiveState"] == "active"
    assert services["containerd UnitFileState"] == "enabled"

    assert nodeready.run("undo", "--yes").code == 0
    assert observe.differences(broken, observe.state()) == []


@pytest.mark.extended
def test_disabled_cri_is_mended_in_rounds(cluster_flags: list[str]) -> None:
    guest.shell("""
        sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml
        systemctl restart containerd
    """)
    check = nodeready.run("check", *cluster_flags)
    assert check.status("containerd.cri") == "fail"
    blocked = check.findings["images.present"]
    assert (blocked["status"], blocked["caused_by"]) == ("unknown", "containerd.cri")

    fix = nodeready.run("fix", "--yes", "--allow", "restart", *cluster_flags)

    assert fix.code == 0
    assert (fix.status("containerd.cri"), fix.status("images.present")) == ("pass", "pass")
    assert {PAUSE, KUBE_PROXY} <= observe.images().keys()


@pytest.mark.usefixtures("debian13")
def test_check_without_root_says_what_it_cannot_know() -> None:
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--reset-env"]

    report = nodeready.run("check", under=nobody)

    assert report.code == 1
    assert report.status("containerd.cri") == "unknown"
    assert report.status("sysctl.ip-forward") == "fail"
    assert report.status("cgroup.mounted") == "pass"
