"""What `join` is told about the node arrives in its Node."""

from lab import cluster, guest, nodeready

# Not the address of the default route, which the kubelet would choose by itself.
SECOND_ADDRESS = "10.99.0.3"


def test_node_gets_name_address_label_taint_and_kubelet_argument(cluster_flags: list[str]) -> None:
    guest.run("ip", "address", "add", f"{SECOND_ADDRESS}/24", "dev", "eth0")

    report = nodeready.run(
        *("join", "--yes", *cluster_flags, "--wait", "registered"),
        *("--node-name", "edge-7", "--node-ip", SECOND_ADDRESS),
        *("--node-label", "example.com/rack=r7"),
        *("--node-taint", "example.com/dedicated=batch:NoSchedule"),
        *("--kubelet-arg", "max-pods=50"),
    )

    assert report.code == 0
    node = cluster.get("node", "edge-7")
    assert node["metadata"]["labels"]["example.com/rack"] == "r7"
    taint = {"key": "example.com/dedicated", "value": "batch", "effect": "NoSchedule"}
    assert taint in node["spec"]["taints"]
    assert {"type": "InternalIP", "address": SECOND_ADDRESS} in node["status"]["addresses"]
    assert node["status"]["capacity"]["pods"] == "50"
