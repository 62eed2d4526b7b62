"""A cluster whose control plane runs on the guests, as kubeadm's static pods."""

import dataclasses
import json

from lab import cni, guest, images, k3s_etcd, machines, network, registry, software
from lab.cache import RUN
from lab.cluster import Object
from lab.commands import attempt, run, wait_for

CONFIG = "/root/kubeadm.yaml"
PATCHES = "/etc/nodeready/kubeadm-patches"
KUBECONFIG = RUN / "own-cluster.conf"
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
# The releases that Debian and conda-forge have. kubeadm picks etcd's flags by the tag.
ETCD, COREDNS = "3.5.16-0", "1.8.4"
# kubeadm's own has options of a later CoreDNS.
COREFILE = ".:53 {\n health\n ready\n kubernetes cluster.local\n}\n"


def push_images(version: str) -> None:
    for program in PROGRAMS:
        path = software.kubernetes(program, version)
        registry.push(images.of_program(f"{program}:v{version}", path))
    registry.push(images.of_program(f"etcd:{ETCD}", k3s_etcd.programs() / "etcd"))
    coredns = software.conda("coredns", [f"coredns={COREDNS}"]) / "coredns"
    registry.push(images.of_program(f"coredns:v{COREDNS}", coredns))
    built = {image.name: image for image in images.build_all()}
    registry.push(dataclasses.replace(built[images.KUBE_PROXY], name=f"kube-proxy:v{version}"))
    registry.push(dataclasses.replace(built[images.PAUSE], name="pause:3.10"))


def prepare_guest() -> None:
    """Without this, an API server takes longer to start than kubeadm waits."""
    # Each probe is a TLS handshake, and a restart over a slow one only adds to the load.
    patient = {"periodSeconds": 15, "timeoutSeconds": 60, "failureThreshold": 99}
    for program in (*PROGRAMS, "etcd"):
        probes = ["liveness", "startup", *["readiness"] * (program in ("etcd", PROGRAMS[0]))]
        container = {"name": program, **{f"{probe}Probe": patient for probe in probes}}
        guest.write(f"{PATCHES}/{program}.json", json.dumps({"spec": {"containers": [container]}}))


def config(version: str) -> str:
    # Under emulation, the usual leases run out.
    patient = {"lease-duration": "180s", "renew-deadline": "150s", "retry-period": "20s"}
    leases = [{"name": f"leader-elect-{name}", "value": value} for name, value in patient.items()]
    beats = {"heartbeat-interval": "500", "election-timeout": "5000"}
    etcd = [{"name": name, "value": value} for name, value in beats.items()]
    document = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{version}",
        "controlPlaneEndpoint": f"{machines.FIRST.address}:6443",
        "imageRepository": registry.ADDRESS,
        "encryptionAlgorithm": "ECDSA-P256",
        # kubeadm's own range for Services has the lab's addresses in it.
        "networking": {"podSubnet": cni.POD_SUBNET, "serviceSubnet": "10.96.0.0/16"},
        "etcd": {"local": {"imageTag": ETCD, "extraArgs": etcd}},
        "dns": {"imageTag": f"v{COREDNS}"},
        "controllerManager": {"extraArgs": leases},
        "scheduler": {"extraArgs": leases},
    }
    return f"---\n{json.dumps(document)}\n"


def adopt() -> None:
    """Takes the first node's kubeconfig, and lets the control plane run pods."""
    KUBECONFIG.write_text(guest.run("cat", "/etc/kubernetes/admin.conf"))
    patch = json.dumps({"data": {"Corefile": COREFILE}})
    kubectl("patch", "configmap", "coredns", "--namespace=kube-system", "--patch", patch)
    kubectl("scale", "deployment", "coredns", "--namespace=kube-system", "--replicas=1")


def _command(*words: str) -> list[str]:
    options = [f"--kubeconfig={KUBECONFIG}", f"--cache-dir={RUN}/own-cluster"]
    return list(map(str, network.inside(software.kubernetes("kubectl"), *options, *words)))


def kubectl(*words: str) -> str:
    return run(*_command(*words))


def answers(*words: str) -> str:
    """Empty where it fails."""
    done = attempt(*_command(*words))
    return done.stdout if done.returncode == 0 else ""


def get(*words: str) -> Object:
    found: Object = json.loads(kubectl("get", *words, "--ignore-not-found", "-ojson") or "{}")
    return found


def network_manifest(ranges: dict[machines.Machine, str]) -> str:
    """A CNI add-on: a DaemonSet for each of these guests, which gives it a bridge on its range."""
    items = []
    for machine, pods in ranges.items():
        item = cni.daemon_set(f"cni-{machine.hostname}", "kube-system", cni.installer(pods))
        on_this_node = {"kubernetes.io/hostname": machine.hostname}
        item["spec"]["template"]["spec"]["nodeSelector"] = on_this_node
        items.append(item)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def pod_range() -> str:
    """That of the current guest's Node."""
    name = machines.current().hostname
    pods: str = wait_for("a range", lambda: get("node", name)["spec"].get("podCIDR"), 300)
    return pods


def route(pods: str, machine: machines.Machine) -> None:
    run(*network.inside("ip", "route", "replace", pods, "via", machine.address))


def give_a_network() -> None:
    """To the current guest: a bridge on its own range, to which the lab routes."""
    pods = pod_range()
    guest.shell("mkdir -p /opt/cni/bin; cp /usr/lib/cni/* /opt/cni/bin")
    guest.write(cni.CONFIG_FILE, json.dumps(cni.CONFIG).replace(cni.POD_SUBNET, pods))
    _route_and_wait(pods)


def apply_a_network() -> None:
    """The same through a DaemonSet, for a guest that does not have Debian's CNI plugins."""
    pods = pod_range()
    run(*_command("apply", "-f-"), stdin=network_manifest({machines.current(): pods}))
    _route_and_wait(pods)


def _route_and_wait(pods: str) -> None:
    machine = machines.current()
    route(pods, machine)
    kubectl("wait", "--for=condition=Ready", f"node/{machine.hostname}", "--timeout=300s")
