"""Join, leave, and join again; and what a member's capacity and snapshot show on the way."""

import json
import tarfile
from pathlib import Path

import pytest

from lab import cluster, cni, commands, guest, nodeready, observe, session, tokens
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended

KUBECONFIG = "/root/admin.conf"
VOLUME = "/var/lib/kubelet/plugins/example/mount"
CANARY = "c4nary-s3cret"
BUDGET = "create poddisruptionbudget app --selector=run=app --min-available=1"
FEATURES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "nodefeatures.nfd.k8s-sigs.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved"},
    },
    "spec": {
        "group": "nfd.k8s-sigs.io",
        "scope": "Namespaced",
        "names": {"plural": "nodefeatures", "kind": "NodeFeature"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def foreseen() -> dict[str, int]:
    """A member with reservations and huge pages, and what `capacity` said before its join."""
    session.fresh_guest("trixie")
    nodeready.push()
    guest.run("sysctl", "vm.nr_hugepages=33")
    flags = [*nodeready.cluster_flags(tokens.issue()), "--profile", "guardrails"]
    flags += ["--kubelet-arg", "system-reserved=cpu=0.15,memory=111M,ephemeral-storage=0.3Gi"]
    assert nodeready.run("fix", "--yes", *flags).code == 0
    amounts = nodeready.allocatable(*flags)
    assert nodeready.run("join", "--yes", *flags).code == 0
    return amounts


def test_capacity_with_reservations_and_huge_pages(foreseen: dict[str, int]) -> None:
    assert foreseen == cluster.allocatable(HOSTNAME) == nodeready.allocatable()
    assert (foreseen["hugepages-2Mi"], foreseen["cpu"]) == (66 << 20, 1850)
    fits = [nodeready.run("capacity", f"--fits=memory={foreseen['memory'] + n}") for n in (0, 1)]
    assert [report.code for report in fits] == [0, 1]


@pytest.mark.usefixtures("foreseen")
def test_snapshot_gives_the_same_findings_elsewhere_and_holds_no_secret(tmp_path: Path) -> None:
    def snapshot(name: str, *words: str) -> Path:
        assert nodeready.run("snapshot", "/run/snapshot", *words).code == 0
        commands.run(
            "sh", "-c", '"$@" >"$0"', tmp_path / name, *guest.ssh_command("cat /run/snapshot")
        )
        return tmp_path / name

    good, token = snapshot("good.tar.gz"), tokens.issue()
    planted = {
        "/etc/systemd/system/containerd.service.d/proxy.conf": f"[Service]\nEnvironment=HTTP_PROXY=http://me:{CANARY}@127.0.0.1:1\n",
        "/etc/containerd/certs.d/r.example/hosts.toml": f'[header]\nAuthorization = "{CANARY}"\n',
        "/etc/rancher/k3s/config.yaml": f"token: {CANARY}\n",
        "/etc/default/kubelet": f"VAULT_TOKEN={CANARY}\n",
        "/etc/sysctl.d/99-cis.conf": "net.ipv4.ip_forward = 0\n",
    }
    for path, text in planted.items():
        guest.write(path, text)
    flags = [*nodeready.cluster_flags(token), "--profile", "kubeadm"]
    bad, there = snapshot("bad.tar.gz", *flags), nodeready.run("check", *flags)
    guest.run("rm", *planted)

    here = commands.attempt(nodeready.binary(), "check", "--format=json", "--root", bad)

    def gist(report: nodeready.Report) -> dict[str, object]:
        return {
            id: (each["now"], each["after_reboot"], each["caused_by"], each["fix"] is None)
            for id, each in report.findings.items()
        }

    assert gist(nodeready.Report(here.returncode, here.stdout, here.stderr)) == gist(there)
    key = guest.shell(
        "sed -n '/PRIVATE KEY/{n;p;q}' /var/lib/kubelet/pki/kubelet-client-current.pem"
    )
    with tarfile.open(bad) as archive:
        content = b"".join(file.read() for each in archive if (file := archive.extractfile(each)))
    print(f"{bad.stat().st_size} bytes")
    assert b"127.0.0.1:1" in content
    assert [each for each in (CANARY, token.secret, key.strip()) if each.encode() in content] == []
    print(commands.attempt(nodeready.binary(), "compare", good, bad).stdout)
    compared = commands.attempt(nodeready.binary(), "compare", "--format=json", good, bad)
    differing = {each["id"]: each for each in json.loads(compared.stdout)["findings"]}
    assert differing["sysctl.ip-forward"]["files"][0]["path"] == "/etc/sysctl.d/99-cis.conf"


@pytest.mark.usefixtures("foreseen")
def test_leave_keeps_a_volumes_data_and_the_name_joins_again() -> None:
    cluster.create_pod("app")
    cluster.wait_until_running("app")
    cluster.kubectl("create", "--filename=-", stdin=json.dumps(FEATURES))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for name in (HOSTNAME, "other"):
        metadata = {"name": name, "labels": {"nfd.node.kubernetes.io/node-name": name}}
        feature = {
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeature",
            "metadata": metadata,
        }
        cluster.kubectl("create", "--filename=-", stdin=json.dumps(feature))
    guest.write(KUBECONFIG, cluster.KUBECONFIG.read_text(), mode="600")
    guest.write(
        "/etc/cni/net.d/87-podman.conflist", '{"name": "podman", "plugins": [{"type": "bridge"}]}'
    )
    guest.shell(f"""
        mkdir -p /srv/data {VOLUME} /opt/local-path-provisioner/pvc-1
        echo precious >/srv/data/file; mount --bind /srv/data {VOLUME}
        iptables -A FORWARD -s 192.0.2.1 -j DROP; ip link add theirs type bridge
        iptables-legacy -N KUBE-OLD; iptables-legacy -A OUTPUT -j KUBE-OLD
    """)
    leave = ["--yes", "--kubeconfig", KUBECONFIG]

    local = nodeready.run("leave", *leave)
    assert (local.code, local.changed, "pvc-1" in local.stdout) == (1, False, True)
    guest.run("rmdir", "/opt/local-path-provisioner/pvc-1")
    print(guest.run(nodeready.PROGRAM, "leave", "--dry-run"))
    assert nodeready.run("leave").code == 2

    cluster.kubectl(*BUDGET.split())
    held = nodeready.run("leave", *leave, "--timeout", "3s")
    assert (held.code, "PodDisruptionBudget" in held.document["error"]) == (4, True)
    assert guest.run("systemctl", "is-active", "kubelet") == "active\n"
    cluster.kubectl("delete", "poddisruptionbudget", "app")

    busy = nodeready.run("leave", *leave, under=["env", f"--chdir={VOLUME}"])
    assert (busy.code, VOLUME in busy.document["refusals"][0]) == (1, True)
    assert not cluster.get("pod", "app")
    guest.run("test", "-e", "/etc/kubernetes/kubelet.conf")

    left = nodeready.run("leave", *leave)

    assert (left.code, guest.run("cat", "/srv/data/file")) == (0, "precious\n")
    assert not cluster.get("node", HOSTNAME)
    assert [each["metadata"]["name"] for each in cluster.get("nodefeatures")["items"]] == ["other"]
    assert ("KUBE-" in observe.rules(), "192.0.2.1" in observe.rules()) == (False, True)
    assert {"cni0", "theirs"} & set(guest.run("ls", "/sys/class/net").split()) == {"theirs"}
    assert guest.run("ls", str(Path(cni.CONFIG_FILE).parent)) == "87-podman.conflist\n"
    assert guest.run("sysctl", "-n", "net.ipv4.conf.all.route_localnet") == "0\n"
    assert nodeready.run("leave", "--yes").changed is False
    assert nodeready.run("undo", "--yes", str(left.document["run"])).code == 1

    guest.run("rm", "/etc/cni/net.d/87-podman.conflist")
    no_token = ["--server", cluster.SERVER, "--ca-cert-hash", cluster.pin()]
    assert nodeready.run("join", "--yes", *no_token, "--token-command", "false").code == 4
    again = nodeready.run("join", "--yes", "--", *tokens.join_command(tokens.issue()))

    assert again.code == 0
    cluster.create_pod("again")
    cluster.wait_until_running("again")


@pytest.mark.usefixtures("foreseen")
def test_leave_erases_only_the_etcd_folder_that_the_manifest_names() -> None:
    # It has no containers, so only kubeadm heeds it.
    volume = {"name": "etcd-data", "hostPath": {"path": "/srv/etcd"}}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": [volume]}}
    guest.write("/etc/kubernetes/manifests/etcd.yaml", json.dumps(pod))
    for path in ("/srv/etcd/member/snap/db", "/srv/etcd/backup.db", "/var/lib/etcd/member/snap/db"):
        guest.write(path, "data\n")

    refused = nodeready.run("leave", "--yes", "--control-plane")

    assert (refused.code, "/srv/etcd/backup.db" in refused.stdout) == (1, True)
    guest.run("mv", "/srv/etcd/backup.db", "/srv")
    before = observe.paths()

    left = nodeready.run("leave", "--yes", "--control-plane")

    gone = before - observe.paths()
    assert (left.code, "/srv/etcd/member/snap/db" in gone) == (0, True)
    assert nodeready.unlisted(gone, left.document) == set()
    guest.run("test", "-e", "/var/lib/etcd/member/snap/db")
