"""The collection's playbooks for a whole cluster, on two stock guests."""

from pathlib import Path

import pytest

from lab import ansible, guest, machines, nodeready, own_cluster, session, software
from lab.machines import FIRST, SECOND

pytestmark = pytest.mark.extended

INVENTORY = f"[kube_control_plane]\n{FIRST.hostname}\n[kube_node]\n{SECOND.hostname}\n"


def test_playbook_builds_a_cluster_and_its_second_run_changes_nothing(tmp_path: Path) -> None:
    own_cluster.push_images(software.KUBERNETES)
    session.fresh_guest("trixie+cloud")
    guest.write(own_cluster.CONFIG, own_cluster.config(software.KUBERNETES))
    ansible.install_collection(tmp_path)
    ansible.write(tmp_path / "inventory/hosts.ini", INVENTORY)
    variables = {
        "nodeready_source": str(nodeready.binary()),
        "nodeready_init": ["kubeadm", "init", "--config", own_cluster.CONFIG],
        "nodeready_to": software.KUBERNETES,
        "nodeready_kubeconfig": str(own_cluster.KUBECONFIG),
    }
    ansible.write(tmp_path / "inventory/group_vars/all.yml", variables)
    for machine in (FIRST, SECOND):
        with machines.on(machine):
            file = tmp_path / f"inventory/host_vars/{machine.hostname}.yml"
            ansible.write(file, ansible.connection())

    with session.second_guest("trixie+cloud"):
        for machine in (FIRST, SECOND):
            with machines.on(machine):
                own_cluster.prepare_guest()

        assert ansible.playbook(tmp_path, "nodeready.node.cluster").returncode == 0

        own_cluster.adopt()
        for machine in (FIRST, SECOND):
            with machines.on(machine):
                own_cluster.give_a_network()
        for playbook in ("cluster", "upgrade"):
            again = ansible.playbook(tmp_path, f"nodeready.node.{playbook}")
            assert (again.returncode, ansible.changes(again)) == (0, 0), playbook
