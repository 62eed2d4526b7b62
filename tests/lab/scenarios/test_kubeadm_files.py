"""kubeadm's own files as input: a discovery file, and the config of a cluster yet to be made."""

import pytest

from lab import cluster, guest, nodeready, registry, software, tokens
from lab.disks import HOSTNAME

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("debian13")]


def test_discovery_file_on_a_host_with_leftovers() -> None:
    info = cluster.get("configmap", "cluster-info", "--namespace=kube-public")
    guest.write("/run/discovery.conf", info["data"]["kubeconfig"])
    guest.write("/run/join-token", f"{tokens.issue()}\n", mode="600")
    guest.write("/etc/kubernetes/pki/ca.crt", "an earlier cluster's\n")
    join = ["--yes", "--wait", "registered", "--discovery-file", "/run/discovery.conf"]
    join += ["--token-file", "/run/join-token"]

    held = nodeready.run("join", *join)
    report = nodeready.run("join", *join, "--allow", "kubelet.leftovers")

    assert (held.code, held.status("kubelet.leftovers")) == (1, "fail")
    assert held.document["joined"] is None
    assert report.code == 0
    assert cluster.get("node", HOSTNAME)["metadata"]["name"] == HOSTNAME


def test_first_node_gets_every_image_of_its_kubeadm_config() -> None:
    config = "/run/kubeadm.yaml"
    guest.write(
        config,
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
        f"kubernetesVersion: v{software.KUBERNETES}\nimageRepository: {registry.ADDRESS}\n",
    )
    kubeadms = guest.run("kubeadm", "config", "images", "list", "--config", config).split()

    plan = nodeready.run("fix", "--dry-run", "--role", "control-plane", "--kubeadm-config", config)

    steps = {change["summary"] for change in plan.document["changes"]}
    assert len(kubeadms) == 7
    assert {step for step in steps if step.startswith("pull ")} == {f"pull {i}" for i in kubeadms}
