"""The power goes at a failpoint of `fix`. The guest boots, through GRUB, and `fix` completes."""

import shlex
from collections.abc import Iterator

import pytest

from lab import files, guest, nodeready, observe, packages, session
from lab.commands import wait_for

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("ready_to_cut")]

NO_PIDS = "cgroup_disable=pids"
SYSCTL, BOOT, PACKAGES = "sysctl.ip-forward", "cgroup.pids", "containerd.installed"
CUTS = [
    (SYSCTL, "appended to /var/lib/nodeready/format"),
    (SYSCTL, "appended to /var/lib/nodeready/runs"),
    (SYSCTL, "staged /etc/sysctl.d/90-nodeready.conf"),
    (SYSCTL, "placed /etc/sysctl.d/90-nodeready.conf"),
    (BOOT, "placed /etc/default/grub"),
    (BOOT, "did edit /etc/default/grub"),
    (BOOT, "ran /usr/sbin/grub-mkconfig"),
    (BOOT, "placed /boot/grub/grub.cfg"),
    (PACKAGES, "ran apt-get update"),
    (PACKAGES, "ran apt-get install -q"),
]
# It stops nodeready and dpkg when the first package is being unpacked.
WITHIN_DPKG = "grep -rqs half-installed /var/lib/dpkg/updates && pkill -STOP -x 'dpkg|nodeready'"


@pytest.fixture(scope="module")
def _saved() -> Iterator[None]:
    session.bare_guest()
    nodeready.push(with_failpoints=True)
    guest.boot_through_grub(NO_PIDS)
    guest.run("sync")
    guest.save("grub")
    with files.serving(packages.repositories()):
        yield


@pytest.fixture
def ready_to_cut(_saved: None) -> None:
    guest.restore("grub")


def flags(check: str) -> list[str]:
    return ["--yes", "--allow", "reboot", "--kubernetes-version", "1.34", "--only", check]


def start_fix(check: str, failpoint: str) -> None:
    command = ["env", f"FAILPOINT={failpoint}", nodeready.PROGRAM, "fix", *flags(check)]
    guest.shell(f"setsid {shlex.join(command)} >/run/fix.log 2>&1 </dev/null &")


def assert_fix_completes(check: str) -> None:
    fix = nodeready.run("fix", *flags(check))
    assert fix.code == (3 if check == BOOT and NO_PIDS in guest.run("cat", "/proc/cmdline") else 0)
    assert guest.run("find", "/etc", "/boot", "-name", ".nodeready-*") == ""
    assert guest.run("dpkg", "--audit") == ""
    if check == SYSCTL:
        assert "ip_forward = 1" in guest.run("cat", "/etc/sysctl.d/90-nodeready.conf")
    elif check == BOOT:
        assert NO_PIDS not in guest.run("cat", "/boot/grub/grub.cfg", "/etc/default/grub")
    else:
        assert observe.programs()["package containerd"].endswith("install ok installed")
        assert guest.run("systemctl", "is-enabled", "containerd") == "enabled\n"


@pytest.mark.parametrize(("check", "failpoint"), CUTS)
def test_cut_at_a_failpoint(check: str, failpoint: str) -> None:
    start_fix(check, f"SIGSTOP@{failpoint}")

    def has_stopped() -> bool:
        return "T" in guest.run("ps", "-o", "state=", "-C", "nodeready")

    wait_for(f"nodeready to stop at {failpoint}", has_stopped, timeout=300)
    guest.cut_power()

    assert_fix_completes(check)


def test_cut_within_dpkg() -> None:
    start_fix(PACKAGES, "")
    guest.run("timeout", "300", "sh", "-c", f"until {WITHIN_DPKG}; do sleep 0.3; done")
    guest.cut_power()

    assert guest.run("ls", "/var/lib/dpkg/updates")
    assert_fix_completes(PACKAGES)
