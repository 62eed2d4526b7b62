"""The cluster's pod network. As on a real cluster, a DaemonSet installs it on each node."""

import json

from lab import cluster, images, network, registry
from lab.commands import run

POD_SUBNET = "10.244.0.0/16"
CONFIG_FILE = "/etc/cni/net.d/10-lab.conflist"

CONFIG = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": POD_SUBNET},
        }
    ],
}
# k3s brings its own.
K3S = {"key": "node.kubernetes.io/instance-type", "operator": "NotIn", "values": ["k3s"]}
NOT_K3S = {"nodeSelectorTerms": [{"matchExpressions": [K3S]}]}
# The config comes last and whole, since it is what turns the Node Ready.
INSTALL = """
/bin/busybox cp -f /plugins/* /opt/cni/bin/
echo "$CONFIG" >"$CONFIG_FILE.new"
/bin/busybox mv "$CONFIG_FILE.new" "$CONFIG_FILE"
exec "$@"
"""


def install() -> None:
    manifest = daemon_set("cni", "kube-system", installer(POD_SUBNET))
    cluster.kubectl("create", "-f-", stdin=json.dumps(manifest))


def installer(pods: str) -> cluster.Object:
    """The container that installs the plugins, and a config with this range."""
    return {
        "name": "install",
        "image": registry.reference(images.CNI),
        "command": ["/bin/busybox", "sh", "-ec", INSTALL, "install", *images.IDLE],
        "env": [
            {"name": "CONFIG", "value": json.dumps(CONFIG).replace(POD_SUBNET, pods)},
            {"name": "CONFIG_FILE", "value": CONFIG_FILE},
        ],
    }


def daemon_set(name: str, namespace: str, container: cluster.Object, **more: str) -> cluster.Object:
    """One with the host's CNI folders, and `more` of its folders."""
    folders = {"plugins": "/opt/cni/bin", "config": "/etc/cni/net.d"} | more
    mounts = [{"name": name, "mountPath": path} for name, path in folders.items()]
    pod = {
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": NOT_K3S}},
        "containers": [container | {"volumeMounts": mounts}],
        "volumes": [
            {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
            for name, path in folders.items()
        ],
    }
    labels = {"k8s-app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def route_to_pods() -> None:
    """Lets the API server answer the first guest's pods, since this CNI does not masquerade."""
    run(*network.inside("ip", "route", "replace", POD_SUBNET, "via", network.GUEST_ADDRESS))
