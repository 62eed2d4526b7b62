"""The real firewalld, ufw, nftables and NetworkManager."""

import pytest

from lab import guest, network, nodeready, session, tokens
from lab.commands import wait_for

pytestmark = pytest.mark.extended

NFTABLES = """flush ruleset
table inet filter {
    chain input {
        type filter hook input priority filter
        ct state established,related accept
        tcp dport {
            22,  # ssh
            443
        } accept
        counter drop
    }
}
"""
FIREWALLS = {
    "firewalld": "systemctl enable --now firewalld; firewall-cmd --state",
    "ufw": "systemctl enable ufw; ufw allow 22/tcp; ufw --force enable",
    "nftables": f"echo '{NFTABLES}' >/etc/nftables.conf; systemctl enable --now nftables",
}


@pytest.fixture
def flags() -> list[str]:
    session.fresh_guest("trixie+firewalls")
    nodeready.push()
    return nodeready.cluster_flags(tokens.issue())


def lets_in(port: int) -> bool:
    """Nothing listens, so a port that the firewall lets in refuses the connection."""
    try:
        network.connect(port, network.GUEST_ADDRESS, timeout=3).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True


@pytest.mark.parametrize("firewall", FIREWALLS)
def test_just_the_nodes_ports_are_opened(firewall: str, flags: list[str]) -> None:
    guest.shell(FIREWALLS[firewall])
    only = ["--only", "iptables.firewall", *flags]
    assert not lets_in(10250)
    held = nodeready.run("fix", "--yes", *only)
    assert (held.changed, "10250/tcp" in held.findings["iptables.firewall"]["summary"]) == (
        False,
        True,
    )

    fix = nodeready.run("fix", "--allow", "iptables.firewall", *only)

    assert (fix.code, fix.faults) == (0, {})
    assert (lets_in(10250), lets_in(10251)) == (True, False)
    guest.run("systemctl", "restart", firewall)
    assert nodeready.run("check", *only).faults == {}
    assert (lets_in(10250), lets_in(10251)) == (True, False)

    assert nodeready.run("undo", "--yes").code == 0
    if firewall == "nftables":
        guest.run("systemctl", "reload", firewall)
    assert not lets_in(10250)


@pytest.mark.usefixtures("flags")
def test_network_manager_is_reloaded_and_leaves_calicos_links() -> None:
    guest.write("/etc/NetworkManager/conf.d/a.conf", "[keyfile]\nunmanaged-devices=eth0\n")
    guest.shell("systemctl enable --now NetworkManager; ip link add vxlan.calico type dummy")
    guest.shell("ip link set vxlan.calico up; ip address add 10.244.0.1/32 dev vxlan.calico")

    def is_unmanaged(link: str) -> bool:
        return "unmanaged" in guest.run("nmcli", "-g", "GENERAL.STATE", "device", "show", link)

    wait_for("NetworkManager to take the link", lambda: not is_unmanaged("vxlan.calico"), 60)

    fix = nodeready.run("fix", "--yes", "--only", "net.manager", "--profile", "calico")

    assert (fix.code, fix.changed, fix.faults) == (0, True, {})
    wait_for("NetworkManager to leave the link", lambda: is_unmanaged("vxlan.calico"), 60)
    assert is_unmanaged("eth0")
