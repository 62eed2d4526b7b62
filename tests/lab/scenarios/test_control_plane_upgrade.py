"""The one node of a cluster moves to the next minor version, from downloads."""

import json

import pytest

from lab import files, guest, k3s_etcd, nodeready, own_cluster, releases, session, software
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

# kubeadm knows no way from the lab's CoreDNS.
IGNORED = "NODEREADY_IGNORE_PREFLIGHT=CoreDNSUnsupportedPlugins,CoreDNSMigration"
# Emulated, the control plane may need more than kubeadm's four minutes.
NODE = f"""---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {{directory: {own_cluster.PATCHES}}}
timeouts: {{controlPlaneComponentHealthCheck: 10m}}
"""


def test_control_plane_is_upgraded_after_a_snapshot() -> None:
    for version in (software.EARLIER, software.KUBERNETES):
        own_cluster.push_images(version)
    session.fresh_guest("trixie")
    own_cluster.prepare_guest()
    nodeready.push()
    guest.run("systemctl", "stop", "kubelet")
    for program in ("kubeadm", "kubelet"):
        earlier = software.kubernetes(program, software.EARLIER).read_bytes()
        guest.write(f"/usr/bin/{program}", earlier, mode="755")
    guest.write(own_cluster.CONFIG, own_cluster.config(software.EARLIER) + NODE)
    assert nodeready.run("init", "--yes", "--kubeadm-config", own_cluster.CONFIG).code == 0
    own_cluster.adopt()
    own_cluster.give_a_network()
    assert nodeready.run("check", "--wait", "3m").code == 0
    words = ["--yes", "--to", software.KUBERNETES, "--download-mirror", releases.URL]

    with files.serving(releases.for_kubeadm()):
        done = nodeready.run("upgrade", *words, under=["env", IGNORED], timeout=1800)

    assert done.code == 0
    # The new kubelet replaces the static pods, and the upgrade has waited for that.
    listed = own_cluster.kubectl("get", f"--raw=/api/v1/nodes/{HOSTNAME}/proxy/pods")
    pods = json.loads(listed)["items"]
    static = [pod for pod in pods if pod["metadata"]["labels"].get("tier") == "control-plane"]
    ready = [one for pod in static for one in pod["status"]["conditions"] if one["type"] == "Ready"]
    assert [one["status"] for one in ready] == ["True"] * 4
    node = own_cluster.get("node", HOSTNAME)
    assert node["status"]["nodeInfo"]["kubeletVersion"] == f"v{software.KUBERNETES}"
    assert not node["spec"].get("unschedulable")
    assert f'"v{software.KUBERNETES}"' in own_cluster.kubectl("get", "--raw=/version")
    assert "failureThreshold: 99" in guest.run("cat", "/etc/kubernetes/manifests/etcd.yaml")
    guest.copy(k3s_etcd.programs(), "/usr/local/bin")
    snapshot = f"/var/lib/nodeready/etcd-before-{software.KUBERNETES}.db"
    guest.run("etcdctl", "snapshot", "restore", snapshot, "--data-dir=/srv/restored")
    assert nodeready.run("upgrade", *words).changed is False
