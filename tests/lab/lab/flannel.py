"""The real flanneld of FLANNELD, as the cluster's pod network for the length of a block."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import cluster, cni, images, network, registry, software

PROGRAM = Path(path) if (path := os.environ.get("FLANNELD")) else None
NAMESPACE = "kube-flannel"
PLUGINS = [
    {"type": "flannel", "delegate": {"isDefaultGateway": True}},
    {"type": "portmap", "capabilities": {"portMappings": True}},
]
START = """
/bin/busybox cp -f /flannel /opt/cni/bin/
/bin/busybox mkdir -p /etc/kube-flannel
echo "$NETWORK" >/etc/kube-flannel/net-conf.json
echo "$CONFIG" >/etc/cni/net.d/10-flannel.conflist
exec /flanneld --ip-masq --kube-subnet-mgr
"""


@contextmanager
def in_place_of_the_labs(program: Path) -> Iterator[None]:
    # Debian 11's is the last release of the CNI plugins with flannel's among them.
    plugins = software.debian("cni-flannel", "bullseye", "extract", ["containernetworking-plugins"])
    files = {"flannel": plugins / "usr/lib/cni/flannel", "flanneld": program}
    image = images.with_iptables("flannel:1", files)
    registry.push(image)
    cluster.kubectl("delete", "daemonset", "cni", "--namespace=kube-system")
    cluster.kubectl("create", "namespace", NAMESPACE)
    try:
        rights = ["--verb=get,list,watch,patch", "--resource=nodes,nodes/status,pods"]
        cluster.kubectl("create", "clusterrole", "flannel", *rights)
        binding = ["--clusterrole=flannel", f"--serviceaccount={NAMESPACE}:default"]
        cluster.kubectl("create", "clusterrolebinding", "flannel", *binding)
        cluster.kubectl("create", "--filename=-", stdin=json.dumps(_daemon_set(image)))
        yield
    finally:
        cluster.kubectl("delete", "daemonsets,pods", "--all", "--force", f"-n{NAMESPACE}")
        cluster.kubectl("delete", "clusterrole,clusterrolebinding", "flannel", "--ignore-not-found")
        cluster.kubectl("delete", "namespace", NAMESPACE, "--wait=false")
        cni.install()


def register(node: str, pod_cidr: str) -> None:
    """The lab's controller manager gives a Node no range."""
    node_object = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}}
    spec = {"spec": {"podCIDR": pod_cidr}}
    cluster.kubectl("create", "--filename=-", stdin=json.dumps(node_object | spec))


def _daemon_set(image: images.Image) -> cluster.Object:
    values = {
        "NETWORK": json.dumps({"Network": cni.POD_SUBNET, "Backend": {"Type": "vxlan"}}),
        "CONFIG": json.dumps({"name": "cbr0", "cniVersion": "0.3.1", "plugins": PLUGINS}),
        "KUBERNETES_SERVICE_HOST": network.LAB_ADDRESS,
        "KUBERNETES_SERVICE_PORT": "6443",
    }
    variables: list[cluster.Object] = [{"name": key, "value": text} for key, text in values.items()]
    for name in ("name", "namespace"):
        source = {"fieldRef": {"fieldPath": f"metadata.{name}"}}
        variables.append({"name": f"POD_{name.upper()}", "valueFrom": source})
    container = {
        "name": "kube-flannel",
        "image": registry.reference(image.name),
        "command": ["/bin/busybox", "sh", "-ec", START],
        "env": variables,
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
    }
    return cni.daemon_set("kube-flannel-ds", NAMESPACE, container, run="/run/flannel")
