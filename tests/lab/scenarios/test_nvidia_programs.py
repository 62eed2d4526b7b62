"""The GPU chain on NVIDIA's mock NVML, and its real toolkit and nvidia-smi."""

import pytest

from lab import cri, gpu, guest, images, nodeready, nvidia, registry, session, software, tokens

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(not nvidia.PROGRAMS, reason="needs NVIDIA_PROGRAMS"),
]

GPU_NODE = ["--profile", "kubeadm,gpu", "--skip", "gpu.devices", "--skip", "gpu.persistence"]


@pytest.fixture(scope="module")
def _saved() -> None:
    assert nvidia.PROGRAMS
    session.fresh_guest("trixie")
    nodeready.push()
    nvidia.install(nvidia.PROGRAMS)
    guest.save("nvidia")


@pytest.fixture(autouse=True)
def _guest(_saved: None) -> None:
    guest.restore("nvidia")


def run(command: str, *words: str) -> nodeready.Report:
    return nodeready.run(command, *GPU_NODE, *words, under=gpu.under())


def test_nvml_agrees_with_nvidia_smi_and_each_fault_is_named() -> None:
    listed = guest.run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()
    healthy = run("check", "--only", "gpu.*")
    assert [card["model"] for card in healthy.document["gpu"]["cards"]] == listed
    assert [id for id in healthy.faults if id.startswith("gpu.")] == ["gpu.runtime"]
    for mode in ("lost", "fallen_off_bus", "ecc_uncorrectable"):
        nvidia.configure(failure=mode)
        found = run("check", "--only", "gpu.health").findings["gpu.health"]
        assert (found["status"], gpu.ADDRESSES[1] in found["summary"]) == ("fail", True), mode
    nvidia.configure(mig="enabled")
    assert run("check", "--only", "gpu.mig").status("gpu.mig") == "fail"

    guest.run("tee", "/dev/kmsg", stdin="NVRM: Xid (PCI:0000:3c:00): 119, pid=7, Timeout\n")

    assert run("check", "--only", "gpu.xid").status("gpu.xid") == "warn"


def test_what_nvidia_ctk_writes_is_read_and_a_stale_spec_is_made_anew() -> None:
    guest.run("nvidia-ctk", "runtime", "configure", "--runtime=containerd")
    guest.run("nvidia-ctk", "cdi", "generate", "--output=/etc/cdi/nvidia.yaml")
    guest.run("systemctl", "restart", "containerd")
    only = ["--only=gpu.*", "--only=containerd.*", "--skip=containerd.sandbox-image"]
    found = run("check", *only)
    # Its drop-in has no runc, and replaces the whole table of containerd 1.7.
    assert found.faults["containerd.cri"] == "containerd.runtimes"
    assert found.status("gpu.cdi") == "pass"
    guest.run("sed", "-i", f"s/{nvidia.DRIVER}/535.1.1/", "/etc/cdi/nvidia.yaml")

    fix = run("fix", "--yes", *only)

    assert (fix.code, fix.status("gpu.cdi")) == (0, "pass")
    assert guest.run("ls", "/etc/cdi") == f"nvidia-{nvidia.DRIVER}.yaml\n"
    assert "nvidia.com/gpu=1" in guest.run("nvidia-ctk", "cdi", "list")
    handlers = cri.config()["containerd"]["runtimes"]
    assert [handlers[name]["options"]["SystemdCgroup"] for name in ("nvidia", "runc")] == [True] * 2


def test_real_runtime_gives_a_container_its_gpus() -> None:
    image = images.of_program("glibc:1", software.utility("bin/busybox"))
    registry.push(image)
    under = ["env", f"NODEREADY_GPU_REHEARSAL_IMAGE={registry.reference(image.name)}", *gpu.under()]
    flags = [*GPU_NODE, *nodeready.cluster_flags(tokens.issue())]
    assert nodeready.run("fix", "--yes", *flags, under=under).code == 0

    report = nodeready.run("check", "--rehearse", *flags, under=under)

    assert report.status("rehearsal.gpu") == "pass"
