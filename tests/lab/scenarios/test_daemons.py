"""What is said of tuned, dphys-swapfile and fapolicyd, against what they then do."""

import pytest

from lab import guest, nodeready, observe, session
from lab.commands import wait_for

pytestmark = pytest.mark.extended

FORWARDING = "net.ipv4.ip_forward"


@pytest.fixture(autouse=True)
def _guest() -> None:
    session.fresh_guest("trixie+system")
    nodeready.push()


def finding(check: str) -> dict[str, str]:
    return nodeready.run("check", "--only", check).findings[check]


def test_tuned_sets_what_is_foreseen() -> None:
    def agreed() -> str:
        foreseen = finding("sysctl.ip-forward")["after_reboot"]
        guest.shell(f"""
            systemctl stop tuned; sysctl {FORWARDING}=0; systemctl restart systemd-sysctl
            systemctl start tuned; tuned-adm profile site
        """)
        assert (foreseen == "pass") == (guest.run("sysctl", "-n", FORWARDING) == "1\n")
        return foreseen

    def profile(name: str, text: str) -> None:
        guest.write(f"/etc/tuned/profiles/{name}/tuned.conf", text)

    guest.shell("echo site >/etc/tuned/active_profile; echo manual >/etc/tuned/profile_mode")
    guest.run("systemctl", "enable", "tuned")
    profile("site", "[main]\ninclude=base\n")
    profile("base", f"[sysctl]\n{FORWARDING}=1\n")
    assert agreed() == "pass"
    profile("site", f"[main]\ninclude=base\n[own]\ntype=sysctl\n{FORWARDING} = 0 # hardening\n")
    assert agreed() == "fail"
    profile("site", "[main]\ninclude=base\n[sysctl]\nreplace=true\nvm.swappiness=1\n")
    assert agreed() == "fail"
    profile("site", f"[sysctl]\nenabled=false\n{FORWARDING}=1\n")
    assert agreed() == "fail"
    profile("site", f"[sysctl]\n{FORWARDING}=0\n")
    guest.write("/usr/lib/sysctl.d/80-vendor.conf", f"{FORWARDING}=1\n")
    assert agreed() == "fail"
    assert nodeready.run("fix", "--yes", "--only", "sysctl.ip-forward").code == 0
    assert agreed() == "pass"
    guest.write("/etc/sysctl.conf", f"{FORWARDING}=0\n")
    assert agreed() == "fail"
    guest.shell("rm /etc/sysctl.conf; sed -i '/^reapply_sysctl/s/1/0/' /etc/tuned/tuned-main.conf")
    assert agreed() == "fail"


def test_dphys_swapfile_stays_off_after_a_reboot() -> None:
    guest.write("/etc/dphys-swapfile", "CONF_SWAPSIZE=16\n")
    guest.run("systemctl", "enable", "--now", "dphys-swapfile")
    assert observe.swaps()
    found = finding("host.swap")
    assert (found["now"], found["after_reboot"]) == ("fail", "fail")

    assert nodeready.run("fix", "--yes", "--only", "host.swap").code == 0
    guest.reboot()

    assert observe.swaps() == {}
    assert nodeready.run("undo", "--yes").code == 0
    assert guest.run("systemctl", "is-enabled", "dphys-swapfile") == "enabled\n"


def test_fapolicyd_refuses_what_is_foreseen() -> None:
    # Debian ships its rules only as samples. These are the ones that RHEL turns on.
    guest.shell(r"""
        install -D /usr/bin/true /opt/cni/bin/plugin; echo >>/opt/cni/bin/plugin
        mkdir -p /etc/fapolicyd/rules.d; cd /usr/share/fapolicyd/sample-rules
        cp 10-* 21-* 30-* 4[012]-* 7[02]-* 9[05]-* /etc/fapolicyd/rules.d
        # Emulated, it would take minutes to hash what dpkg has installed.
        sed -i 's/^trust = .*/trust = file/' /etc/fapolicyd/fapolicyd.conf
        echo 'allow perm=any all : dir=/usr/' >/etc/fapolicyd/rules.d/20-system.rules
        systemctl enable fapolicyd
    """)
    allow = "allow perm=any all : dir=/opt/cni/"
    for name, rule, runs in [
        ("80-cni.rules", allow, True),
        ("100-cni.rules", allow, False),
        ("80-cni.rules", allow.replace("any", "open"), False),
    ]:
        file = f"/etc/fapolicyd/rules.d/{name}"
        guest.write(file, f"{rule}\n")
        foreseen = nodeready.run("check", "--only=host.agents")
        guest.shell("journalctl --rotate --vacuum-time=1us; systemctl start fapolicyd")
        wait_for("fapolicyd", lambda: "Starting to listen" in guest.run("journalctl"), 300, 3)

        assert (guest.attempt("/opt/cni/bin/plugin").returncode == 0) == runs, rule
        assert foreseen.status("host.agents") == ("pass" if runs else "warn")
        guest.shell(f"systemctl stop fapolicyd; rm {file}")
