"""Reboots: made by `--reboot`, refused, and foreseen."""

import pytest

from lab import cluster, guest, network, nodeready, session, tokens
from lab.commands import wait_for
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

NO_PIDS = "cgroup_disable=pids"


def boots() -> int:
    return guest.run("journalctl", "--list-boots", "--quiet").count("\n")


@pytest.mark.usefixtures("debian13")
def test_join_through_grub_reboots_once_and_carries_on() -> None:
    guest.boot_through_grub(NO_PIDS)
    arguments, token = guest.run("cat", "/proc/cmdline").split(), tokens.issue()
    boot, count = guest.boot_id(), boots()
    flags = ["--yes", "--reboot", "--profile", "guardrails"]

    join = nodeready.run("join", *flags, "--", *tokens.join_command(token))

    assert (join.code, join.document["rebooting"]) == (3, True)
    guest.await_reboot(boot)
    assert nodeready.resumed()["exit"] == 0
    assert cluster.is_ready(HOSTNAME, guest.boot_id())
    assert boots() == count + 1
    assert guest.run("cat", "/proc/cmdline").split() == [a for a in arguments if a != NO_PIDS]
    nodeready.assert_no_resume_is_left(token.secret)
    # The profile has outlasted the reboot, and kubeadm has applied its patches.
    status = cluster.get("node", HOSTNAME)["status"]
    assert (status["capacity"]["cpu"], status["allocatable"]["cpu"]) == ("2", "1880m")
    assert "podPidsLimit" in guest.run("cat", "/var/lib/kubelet/config.yaml")
    assert nodeready.run("check", "--profile", "guardrails").faults == {}


def test_no_reboot_into_trouble_and_none_twice_for_one_reason() -> None:
    # QEMU gives the kernel these whatever GRUB's files say, so no reboot can help.
    session.fresh_guest("trixie", "BOOT_IMAGE=/boot/vmlinuz", NO_PIDS)
    nodeready.push()
    guest.write("/etc/default/grub", f'GRUB_CMDLINE_LINUX="{NO_PIDS}"\n')
    guest.shell("mkdir -p /boot/grub; update-grub; cp /boot/grub/grub.cfg /run")
    fix = ["--yes", "--reboot", "--only", "cgroup.pids"]

    guest.shell("echo GRUB_CMDLINE_LINUX_DEFAULT=nomodeset >>/etc/default/grub")
    pending = nodeready.run("fix", *fix)
    assert (pending.code, "have nomodeset" in pending.document["error"]) == (4, True)
    guest.shell(f"cmp /boot/grub/grub.cfg /run/grub.cfg; grep {NO_PIDS} /etc/default/grub")

    guest.shell("sed -i /nomodeset/d /etc/default/grub; echo UUID=0 /srv ext4 rw >>/etc/fstab")
    refused = nodeready.run("fix", *fix)
    assert (refused.code, "/etc/fstab:2" in refused.document["unfinished"]) == (1, True)

    guest.shell("sed -i /srv/d /etc/fstab")
    boot = guest.boot_id()
    assert nodeready.run("fix", *fix).code == 3
    guest.await_reboot(boot)

    ending = nodeready.resumed()
    assert (ending["exit"], "already" in ending["verdict"]) == (1, True)
    nodeready.assert_no_resume_is_left()
    wait_for("the service to end", lambda: guest.attempt("pgrep", "nodeready").returncode, 60)
    assert nodeready.run("fix", *fix).code == 1


def test_what_check_foresees_is_what_it_finds_after_the_reboot(cluster_flags: list[str]) -> None:
    assert nodeready.run("fix", "--yes", *cluster_flags).code == 0
    guest.shell("""
        rm /etc/modules-load.d/nodeready.conf
        sed -i /inotify/d /etc/sysctl.d/90-nodeready.conf
        printf '%s\\n' 'net.ipv4.conf.*.forwarding = 0' 'net.ipv4.conf.all.arp_filter = 1' \
            'net/ipv4/ip_local_port_range = 1024 65000' >/usr/lib/sysctl.d/99-vendor.conf
        fallocate -l 16M /swap; chmod 600 /swap; mkswap /swap
        echo '/swap none swap sw 0 0' >>/etc/fstab
        systemctl disable containerd
        echo '/opt /opt none bind,noexec 0 0' >>/etc/fstab
        mount --make-rprivate /
        rm /dev/kmsg
    """)
    before = nodeready.run("check").findings

    guest.reboot()

    after = nodeready.run("check").findings
    foreseen = {id: each["after_reboot"] for id, each in before.items()}
    found = {id: each["now"] for id, each in after.items()}
    known = [id for id in before if not {foreseen[id], found[id]} & {None, "unknown"}]
    assert {id: foreseen[id] for id in known} == {id: found[id] for id in known}
    assert len([id for id in known if before[id]["now"] != found[id]]) >= 10


@pytest.mark.usefixtures("debian13")
def test_ipv6_forwarding_keeps_an_advertised_default_route() -> None:
    # networkd would take the advertisement itself; with ifupdown, the kernel does.
    guest.shell("""
        systemctl stop systemd-networkd.socket systemd-networkd
        sysctl net.ipv6.conf.eth0.accept_ra=1
    """)

    def route() -> str:
        return guest.run("ip", "-6", "route", "show", "default", "proto", "ra")

    def is_learned() -> bool:
        network.advertise_a_router()
        return bool(route())

    wait_for("the guest to learn the route", is_learned, timeout=30)
    # Without nodeready, it is lost.
    guest.run("sysctl", "net.ipv6.conf.all.forwarding=1", "net.ipv6.conf.all.forwarding=0")
    assert route() == ""
    wait_for("the guest to learn it again", is_learned, timeout=30)

    ipv6 = ["env", "NODEREADY_IPV6=true"]
    assert nodeready.run("fix", "--yes", "--only", "sysctl.ip-forward", under=ipv6).code == 0

    assert guest.run("sysctl", "-n", "net.ipv6.conf.all.forwarding") == "1\n"
    assert "fe80::" in route()
