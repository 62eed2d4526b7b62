"""The collection's role and its kubespray playbook, with the real ansible-playbook."""

from pathlib import Path

import pytest

from lab import ansible, cluster, guest, nodeready, observe, session, tokens
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

KUBESPRAY_INVENTORY = f"""\
[kube_control_plane]

[etcd:children]
kube_control_plane

[kube_node]
{HOSTNAME}
"""


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """With the collection in it, and a stock guest to go with it."""
    session.fresh_guest("trixie+cloud")
    ansible.install_collection(tmp_path)
    variables = ansible.connection() | {"nodeready_source": str(nodeready.binary())}
    ansible.write(tmp_path / "inventory/hosts.ini", KUBESPRAY_INVENTORY)
    ansible.write(tmp_path / "inventory/group_vars/all/all.yml", variables)
    return tmp_path


def test_role_foresees_changes_once_and_shows_no_token(folder: Path) -> None:
    token = tokens.issue()
    variables = {
        "nodeready_token": str(token),
        "nodeready_settings": {"server": cluster.SERVER, "ca_cert_hash": cluster.pin()},
    }
    role = {"role": "nodeready.node.prepare"}
    play = {"hosts": "all", "gather_facts": False, "vars": variables, "roles": [role]}
    site = ansible.write(folder / "site.yml", [play])
    before = observe.state() | observe.programs()

    foreseen = ansible.playbook(folder, site, "--check", "--diff")

    assert (foreseen.returncode, ansible.changes(foreseen)) == (0, 2)
    assert "+net.ipv4.ip_forward = 1" in foreseen.stdout
    assert "SystemdCgroup = true" in foreseen.stdout
    assert observe.differences(before, observe.state() | observe.programs()) == []

    first = ansible.playbook(folder, site, "-vvv", "--diff")

    assert (first.returncode, ansible.changes(first)) == (0, 2)
    assert "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER" in first.stdout
    assert token.secret not in first.stdout + first.stderr + guest.run("journalctl")

    second = ansible.playbook(folder, site)

    assert (second.returncode, ansible.changes(second)) == (0, 0)


def test_kubespray_playbook_passes_stops_and_reboots(folder: Path) -> None:
    theirs = {"kube_version": "1.34.3", "kube_network_plugin": "calico", "kube_proxy_mode": "ipvs"}
    ansible.write(folder / "inventory/group_vars/k8s_cluster/k8s-cluster.yml", theirs)
    stand_in = {"hosts": "all", "gather_facts": False, "tasks": [{"debug": {"msg": "went on"}}]}
    site = [{"import_playbook": "nodeready.node.kubespray"}, stand_in]
    cluster_yml = ansible.write(folder / "cluster.yml", site)
    before = observe.files()

    good = ansible.playbook(folder, cluster_yml, "-v")

    assert good.returncode == 0
    assert all(words in good.stdout for words in ("1 of 1 hosts are ready", "went on"))
    assert '"kubernetes_version": {"source": "/dev/stdin' in good.stdout
    assert observe.differences(before, observe.files()) == []

    guest.install_grub()
    guest.shell(guest.fault("no-pids"))
    guest.start_from_disk()
    guest.await_boot()
    bad = ansible.playbook(folder, cluster_yml)

    assert bad.returncode != 0
    assert f"FAIL cgroup.pids on {HOSTNAME}" in bad.stdout
    assert "went on" not in bad.stdout

    mended = ansible.playbook(folder, cluster_yml, "-e", "nodeready_fix=true nodeready_reboot=true")

    assert mended.returncode == 0
    assert "went on" in mended.stdout
    assert "cgroup_disable" not in guest.run("cat", "/proc/cmdline")
    assert observe.files()["/etc/containerd/config.toml"] == before["/etc/containerd/config.toml"]
