"""Faults, one at a time, on a guest that `fix` has made ready."""

from dataclasses import dataclass

import pytest

from lab import guest, nodeready, session, tokens

pytestmark = pytest.mark.extended

CONFIG = "/etc/containerd/config.toml"
RESTART = "systemctl restart containerd"
CRUN = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun'


@dataclass(frozen=True)
class Fault:
    check: str
    script: str
    # What the advice comes to, where there is no fix: words of it, and a script or flags.
    advice: str = ""
    by_hand: str = ""
    flags: tuple[str, ...] = ()


FAULTS = {
    "forwarding_off": Fault("sysctl.ip-forward", "sysctl net.ipv4.ip_forward=0"),
    "forwarding_off_after_a_boot": Fault(
        "sysctl.ip-forward", "echo net.ipv4.ip_forward=0 >/etc/sysctl.d/99-hardening.conf"
    ),
    "cri_disabled": Fault(
        "containerd.cri",
        f"""sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' {CONFIG}; {RESTART}""",
    ),
    "swap_on": Fault("host.swap", guest.fault("swap")),
    "br_netfilter_unloaded": Fault("kernel.modules", "rmmod br_netfilter"),
    "wrong_cgroup_driver": Fault("containerd.cgroup-driver", guest.fault("cgroup-driver")),
    "wrong_pause_image": Fault(
        "containerd.sandbox-image", f"sed -i 's/pause:3.10.1/pause:3.6/' {CONFIG}; {RESTART}"
    ),
    "handler_without_its_binary": Fault(
        "containerd.runtimes",
        f"""printf '%s\\n' '[{CRUN}]' 'runtime_type = "io.containerd.runc.v2"' '[{CRUN}.options]' \
            'BinaryName = "/usr/bin/crun"' 'SystemdCgroup = true' >>{CONFIG}; {RESTART}""",
        advice="install the missing program",
        by_hand="cp /usr/sbin/runc /usr/bin/crun",
    ),
    "rules_in_both_backends": Fault(
        "iptables.mixed-rules",
        """for command in iptables-legacy iptables-nft; do
            $command -t nat -N KUBE-SERVICES
            $command -t nat -A OUTPUT -m comment --comment 'service portals' -j KUBE-SERVICES
        done""",
    ),
    "legacy_iptables": Fault("iptables.backend", guest.fault("legacy-iptables")),
    "loopback_resolver": Fault(
        "net.resolv-conf",
        "echo nameserver 127.0.0.1 >/etc/resolv.conf",
        advice="--pod-resolver",
        flags=("--pod-resolver", "10.99.0.1"),
    ),
    "private_root_mount": Fault("storage.propagation", "mount --make-rprivate /"),
    "no_kmsg": Fault("host.kmsg", "rm /dev/kmsg"),
}


@pytest.fixture(scope="module")
def _saved_flags() -> list[str]:
    session.fresh_guest("trixie")
    nodeready.push()
    flags = nodeready.cluster_flags(tokens.issue())
    assert nodeready.run("fix", "--yes", *flags).code == 0
    guest.save("ready")
    return flags


@pytest.fixture
def flags(_saved_flags: list[str]) -> list[str]:
    guest.restore("ready")
    return _saved_flags


def test_guest_that_fix_has_made_ready_has_no_warning(flags: list[str]) -> None:
    assert nodeready.run("check", *flags).faults == {}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_as_the_root_cause_and_cured(name: str, flags: list[str]) -> None:
    fault = FAULTS[name]
    guest.shell(fault.script)

    check = nodeready.run("check", *flags)

    assert [id for id, cause in check.faults.items() if cause is None] == [fault.check]
    assert fault.advice in (check.findings[fault.check]["advice"] or "")
    assert (check.findings[fault.check]["fix"] is None) == bool(fault.advice)

    guest.shell(fault.by_hand)
    fix = nodeready.run("fix", "--yes", "--allow", fault.check, *fault.flags, *flags)

    assert (fix.code, fix.faults) == (0, {})


def test_wrong_date_is_mended_before_the_cluster_is_asked(flags: list[str]) -> None:
    guest.run("date", "--set=2019-01-01")
    assert nodeready.run("check", *flags).faults["cluster.ca"] == "host.clock"

    fix = nodeready.run("fix", "--yes", *flags)

    assert (fix.code, fix.faults) == (0, {})
    assert [change["checks"] for change in fix.document["changes"]] == [["host.clock"]]


def test_undo_puts_the_other_backends_rules_back(flags: list[str]) -> None:
    guest.shell(FAULTS["rules_in_both_backends"].script)
    guest.shell("iptables-legacy -t nat -A OUTPUT -d 192.0.2.1 -j RETURN")
    rules = guest.shell("iptables-legacy -t nat -S")

    assert nodeready.run("fix", "--allow", "iptables.mixed-rules", *flags).code == 0

    kept = [rule for rule in rules.splitlines() if "KUBE" not in rule]
    assert guest.shell("iptables-legacy -t nat -S").splitlines() == kept
    assert nodeready.run("undo", "--yes").code == 0
    assert guest.shell("iptables-legacy -t nat -S") == rules
