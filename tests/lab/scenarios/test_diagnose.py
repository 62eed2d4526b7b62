"""A kubelet that dies is named, by `join` as it waits and by `diagnose` afterwards."""

import time

import pytest

from lab import cluster, guest, nodeready, tokens
from lab.commands import wait_for
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

SWAP = "fallocate -l 16M /swap; chmod 600 /swap; mkswap /swap; swapon /swap"


def test_join_names_a_skipped_fault_and_the_next_try_succeeds(cluster_flags: list[str]) -> None:
    assert nodeready.run("fix", "--yes", *cluster_flags).code == 0
    guest.shell(SWAP)
    guest.save("swapping")
    started = time.monotonic()
    assert guest.attempt(*tokens.join_command(tokens.issue())).returncode == 1
    bare = time.monotonic() - started
    diagnosis = nodeready.run("diagnose")
    first = diagnosis.document["causes"][0]
    assert (diagnosis.code, first["finding"]["id"], first["confirmed"]) == (1, "host.swap", True)
    assert first["seen"]["count"] > 5

    guest.restore("swapping")
    started = time.monotonic()
    join = nodeready.run("join", "--yes", "--skip", "host.swap", *cluster_flags)
    print(f"nodeready took {time.monotonic() - started:.0f} s, and bare kubeadm {bare:.0f} s")

    assert (join.code, join.faults["host.swap"]) == (1, None)
    assert "running with swap on" in join.findings["host.swap"]["evidence"][0]["text"]

    guest.run("swapoff", "/swap")
    assert nodeready.run("join", "--yes", *cluster_flags).code == 0
    assert cluster.is_ready(HOSTNAME)
    healed = nodeready.run("diagnose")
    assert (healed.code, {cause["past"] for cause in healed.document["causes"]}) == (0, {True})


def test_a_node_whose_certificate_never_came_is_no_member(cluster_flags: list[str]) -> None:
    assert nodeready.run("fix", "--yes", *cluster_flags).code == 0
    binding = ("clusterrolebinding", "kubeadm:node-autoapprove-bootstrap")
    subject = '[{{"op": "replace", "path": "/subjects/0/name", "value": "{}"}}]'
    approved = cluster.kubectl("get", *binding, "-o=jsonpath={.subjects[0].name}").strip()
    cluster.kubectl("patch", *binding, "--type=json", "-p", subject.format("nobody"))
    try:
        guest.run("systemd-run", "--unit=joining", *tokens.join_command(tokens.issue()))
        asked = ("test", "-e", "/etc/kubernetes/kubelet.conf")
        wait_for("the kubelet's kubeconfig", lambda: guest.attempt(*asked).returncode == 0, 120)
        guest.run("systemctl", "stop", "joining")
        assert nodeready.run("check", *cluster_flags).status("kubelet.leftovers") == "fail"
        guest.run("systemctl", "stop", "kubelet")
    finally:
        cluster.kubectl("patch", *binding, "--type=json", "-p", subject.format(approved))

    join = nodeready.run("join", "--yes", "--allow", "kubelet.leftovers", *cluster_flags)

    assert (join.code, cluster.is_ready(HOSTNAME)) == (0, True)


def test_wrong_path_in_a_kubelet_flag(cluster_flags: list[str]) -> None:
    wrong = ["--kubelet-arg", "client-ca-file=/srv/pki/ca.crt"]

    join = nodeready.run("join", "--yes", *wrong, *cluster_flags)

    assert join.code == 1
    assert "/srv/pki/ca.crt" in join.findings["kubelet.service"]["evidence"][0]["text"]

    # A kubelet that dies of that try's flags does not stop the next.
    guest.shell("sed -i s/client-ca-file/gone/ /var/lib/kubelet/kubeadm-flags.env")
    guest.run("systemctl", "start", "kubelet")
    assert nodeready.run("join", "--yes", "--wait=registered", *cluster_flags).code == 0
