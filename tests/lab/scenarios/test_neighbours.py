"""flannel, node-problem-detector and kubespray. No package has them, so variables name them."""

import json
import os
from pathlib import Path

import pytest

from lab import (
    ansible,
    cluster,
    files,
    flannel,
    guest,
    machines,
    nodeready,
    observe,
    releases,
    session,
    tokens,
)
from lab.cache import REPOSITORY
from lab.commands import wait_for
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

DETECTOR = os.environ.get("NODE_PROBLEM_DETECTOR", "")
KUBESPRAY = os.environ.get("KUBESPRAY", "")


def join(*flags: str) -> nodeready.Report:
    words = ["--yes", f"--download-mirror={releases.URL}", *flags, "--"]
    words += tokens.join_command(tokens.issue())
    with files.serving(releases.for_kubeadm()):
        return nodeready.run("join", *words, under=releases.with_versions())


@pytest.mark.skipif(not flannel.PROGRAM, reason="needs FLANNELD")
@pytest.mark.usefixtures("debian13")
def test_flannel_carries_pods_between_two_guests() -> None:
    assert flannel.PROGRAM
    with flannel.in_place_of_the_labs(flannel.PROGRAM), session.second_guest():
        for number, machine in enumerate((machines.FIRST, machines.SECOND), 1):
            node = machine.hostname
            with machines.on(machine):
                nodeready.push()
                flannel.register(node, f"10.244.{number}.0/24")
                assert join("--profile", "kubeadm,flannel").code == 0
            cluster.create_pod(node, "--overrides", json.dumps({"spec": {"nodeName": node}}))
            cluster.wait_until_running(node)
        far = cluster.get("pod", machines.SECOND.hostname)["status"]["podIP"]

        def reaches() -> bool:
            ping = ["/bin/busybox", "ping", "-c1", "-W5", far]
            return cluster.attempt("exec", HOSTNAME, "--", *ping).returncode == 0

        assert reaches()
        assert nodeready.run("check").faults == {}

        guest.run("iptables", "-A", "INPUT", "-p", "udp", "--dport", "8472", "-j", "DROP")
        found = nodeready.run("check").findings["iptables.firewall"]
        assert (reaches(), found["status"], "8472" in found["summary"]) == (False, "fail", True)
        assert nodeready.run("fix", "--yes", "--allow", "iptables.firewall").code == 0
        assert reaches()

        cluster.kubectl("delete", "pod", HOSTNAME)
        assert nodeready.run("leave", "--yes").code == 0
        assert guest.run("ls", "/sys/class/net").split() == ["eth0", "lo"]
        assert "FLANNEL" not in observe.rules()


@pytest.mark.skipif(not DETECTOR, reason="needs NODE_PROBLEM_DETECTOR")
@pytest.mark.usefixtures("debian13")
def test_node_problem_detector_sets_and_clears_its_condition() -> None:
    assert join().code == 0
    shipped = (REPOSITORY / "integrations/node-problem-detector/nodeready.json").read_text()
    guest.write("/run/monitor.json", shipped.replace('"5m"', '"15s"'))
    guest.write("/usr/local/bin/detector", Path(DETECTOR).read_bytes(), mode="755")
    server = f"https://{cluster.SERVER}?inClusterConfig=false&auth=/etc/kubernetes/kubelet.conf"
    flags = [f"--apiserver-override={server}", "--config.custom-plugin-monitor=/run/monitor.json"]
    guest.run("systemd-run", "--unit=detector", "detector", *flags)

    def message(status: str) -> str:
        def shown() -> str | None:
            conditions = cluster.get("node", HOSTNAME)["status"]["conditions"]
            own = (each for each in conditions if each["type"] == "PrerequisiteProblem")
            return next((each["message"] for each in own if each["status"] == status), None)

        return wait_for(f"the condition to be {status}", shown, timeout=180, every=3)

    guest.run("sysctl", "net.ipv4.ip_forward=0")
    assert message("True").startswith("sysctl.ip-forward: ")
    guest.run("sysctl", "net.ipv4.ip_forward=1")
    assert "sysctl" not in message("False")


@pytest.mark.skipif(not KUBESPRAY, reason="needs KUBESPRAY")
def test_kubespray_and_nodeready_undo_nothing_of_the_others(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    session.fresh_guest("trixie+cloud")
    monkeypatch.setenv("PATH", f"{KUBESPRAY}/.venv/bin", prepend=":")
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", f"{KUBESPRAY}/roles")
    monkeypatch.setenv("ANSIBLE_LIBRARY", f"{KUBESPRAY}/library")
    ansible.install_collection(tmp_path)
    groups = "".join(
        f"[{name}]\n{HOSTNAME}\n" for name in ("kube_control_plane", "etcd", "kube_node")
    )
    ansible.write(tmp_path / "inventory/hosts", groups)
    ours = {"nodeready_source": str(nodeready.binary()), "nodeready_fix": True}
    # The guest has no ping, and no repository to get it from.
    theirs = {"kube_version": "1.34.3", "ping_access_ip": False}
    ansible.write(tmp_path / "inventory/group_vars/all.yml", ansible.connection() | ours | theirs)

    def changes(*words: str) -> int:
        done = ansible.playbook(tmp_path, "--become", *words)
        assert done.returncode == 0
        return ansible.changes(done)

    def state() -> dict[str, str]:
        return observe.files() | observe.sysctls() | observe.modules()

    preinstall = [f"{KUBESPRAY}/playbooks/cluster.yml", "--tags=preinstall"]
    stock = state()
    assert changes("nodeready.node.kubespray") > 0
    mended = {key: value for key, value in state().items() if value != stock.get(key)}

    assert changes(*preinstall) > 0

    both = state()
    assert {key: both.get(key) for key in mended} == mended
    assert changes("nodeready.node.kubespray") == 0
    assert observe.differences(both, state()) == []
