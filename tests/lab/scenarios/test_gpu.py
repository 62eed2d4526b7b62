"""GPU nodes, with stand-ins for all that is NVIDIA's."""

import json
import time

import pytest

from lab import (
    bundles,
    cluster,
    cri,
    files,
    gpu,
    guest,
    images,
    nodeready,
    observe,
    packages,
    registry,
    session,
    tokens,
)

pytestmark = pytest.mark.extended

CONFIG = "/etc/containerd/config.toml"
# There is no daemon to start, and no real node to make.
GPU_NODE = ["--profile", "kubeadm,gpu", "--skip", "gpu.devices", "--skip", "gpu.persistence"]


def with_toolkit(command: str, *words: str) -> nodeready.Report:
    packages.replace_debians_sources()
    with files.serving({**packages.repositories(), **gpu.toolkit_repository()}):
        return nodeready.run(command, "--yes", *GPU_NODE, *words, under=gpu.under())


def assert_containerd_has_the_handler() -> None:
    handlers = cri.config()["containerd"]["runtimes"]
    assert handlers["nvidia"]["runtimeType"] == "io.containerd.runc.v2"
    assert handlers["nvidia"]["options"]["BinaryName"] == gpu.RUNTIME
    for name in ("nvidia", "runc"):
        assert handlers[name]["options"]["SystemdCgroup"] is True, name


@pytest.mark.usefixtures("debian13")
def test_nvml_is_asked_in_a_child_and_only_where_there_is_a_gpu() -> None:
    trace = ["strace", "--follow-forks", "--trace=execve", "--signal=none", "--output=/run/execs"]
    without = nodeready.run("check", "--only", "gpu.*", "--skip", "containerd.*", under=trace)
    assert {each["status"] for each in without.findings.values()} == {"skip"}
    assert "nvml" not in guest.run("cat", "/run/execs")
    assert "nvidia" not in guest.run("cat", "/run/execs")

    gpu.plug_in()
    healthy = nodeready.run("check", under=gpu.under())
    assert [healthy.status(f"gpu.{name}") for name in ("driver", "health", "mig")] == ["pass"] * 3
    assert [card["address"] for card in healthy.document["gpu"]["cards"]] == gpu.ADDRESSES
    for fault, check in [("mig-empty", "gpu.mig"), ("gone", "gpu.health")]:
        finding = nodeready.run("check", "--only", check, under=gpu.under(fault)).findings[check]
        assert finding["status"] == "fail"
        assert gpu.ADDRESSES[1] in finding["summary"]

    hung = nodeready.run("check", under=["env", "NODEREADY_GPU_TIMEOUT=3s", *gpu.under("hang")])

    assert hung.findings["gpu.health"]["summary"] == "NVML did not answer within 3 s"
    assert hung.findings["gpu.mig"]["caused_by"] == "gpu.health"
    differing = {id for id in healthy.findings if healthy.status(id) != hung.status(id)}
    assert differing <= {"gpu.health", "gpu.mig", "gpu.fabric", "gpu.persistence"}
    assert guest.attempt("pgrep", "--runstates=S,R,D", "nodeready").returncode == 1


@pytest.mark.parametrize("suite", ["trixie", "forky"])
def test_fix_installs_the_toolkit_and_the_handler_and_undo_restores_the_config(suite: str) -> None:
    session.fresh_guest(suite)
    nodeready.push()
    gpu.plug_in()
    stock = guest.run("sha256sum", CONFIG)

    fix = with_toolkit("fix", "--only", "gpu.runtime", "--only", "containerd.cgroup-driver")

    assert (fix.code, fix.status("gpu.runtime")) == (0, "pass")
    assert_containerd_has_the_handler()

    assert nodeready.run("undo", "--yes").code == 0
    assert guest.run("sha256sum", CONFIG) == stock
    assert "nvidia" not in cri.config()["containerd"]["runtimes"]


@pytest.mark.parametrize("suite", ["trixie", "forky"])
def test_pod_with_the_runtime_class_stays_up(suite: str) -> None:
    session.fresh_guest(suite)
    nodeready.push()
    gpu.plug_in()

    join = with_toolkit("join", "--", *tokens.join_command(tokens.issue()))

    assert join.code == 0
    assert_containerd_has_the_handler()
    cluster.kubectl("apply", "--filename=-", stdin=join.document["gpu"]["runtime_class"])
    cluster.create_pod("gpu", "--overrides", json.dumps({"spec": {"runtimeClassName": "nvidia"}}))
    container = cluster.wait_until_running("gpu")["containerID"]
    assert container.removeprefix("containerd://") in guest.run("cat", gpu.RUNTIME_LOG)
    # On the wrong cgroup driver, a pod looks healthy for over a minute.
    time.sleep(150)
    status = cluster.container_status("gpu")
    assert "running" in status["state"]
    assert (status["restartCount"], status["containerID"]) == (0, container)


@pytest.mark.usefixtures("debian13")
def test_toolkit_is_installed_from_a_bundle() -> None:
    gpu.plug_in()
    guest.copy(bundles.with_the_toolkit(), bundles.PATH)
    offline = ["--yes", "--offline", bundles.PATH, "--only", "gpu.runtime"]

    fix = nodeready.run("fix", *offline, "--only", "containerd.cgroup-driver", under=gpu.under())

    assert (fix.code, fix.status("gpu.toolkit")) == (0, "pass")
    assert {f"package {name}" for name in bundles.PACKAGES} <= observe.programs().keys()
    assert_containerd_has_the_handler()


@pytest.mark.usefixtures("debian13")
def test_nouveau_is_banned_in_a_new_initramfs() -> None:
    gpu.plug_in()
    gpu.give_one_to_nouveau()
    guest.write("/etc/initramfs-tools/conf.d/quick", "MODULES=list\nCOMPRESSLEVEL=1\n")
    flags = ["--yes", "--only", "gpu.nouveau"]
    assert nodeready.run("fix", *flags, under=gpu.under()).changed is False

    fix = nodeready.run("fix", *flags, "--allow", "reboot", under=gpu.under())

    assert (fix.code, fix.document["reboot_required"]) == (3, True)
    assert "nodeready-nouveau.conf" in guest.shell("lsinitramfs /boot/initrd.img-*")
    assert ".nodeready" not in guest.run("ls", "-A", "/boot")
    again = nodeready.run("fix", *flags, "--allow", "reboot", under=gpu.under())
    assert (again.code, again.changed) == (3, False)


@pytest.mark.usefixtures("debian13")
def test_rehearsal_counts_the_gpus_that_a_container_sees() -> None:
    gpu.plug_in()
    flags = nodeready.cluster_flags(tokens.issue())
    assert with_toolkit("fix", *flags, "--image", registry.reference(images.BUSYBOX)).code == 0
    image = f"NODEREADY_GPU_REHEARSAL_IMAGE={registry.reference(images.BUSYBOX)}"

    def summary(*lines: str) -> str:
        guest.write("/srv/gpu/nvidia-smi", "\n".join(["#!/bin/busybox sh", *lines, ""]), mode="755")
        words = ["--rehearse", *GPU_NODE, *flags]
        report = nodeready.run("check", *words, under=["env", image, *gpu.under()])
        return f"{report.status('rehearsal.gpu')}: {report.findings['rehearsal.gpu']['summary']}"

    assert summary("echo GPU 0: A; echo GPU 1: B") == "pass: a container sees 2 GPUs"
    assert summary("echo GPU 0: A") == "fail: a container sees 1 of the host's 2 GPUs"
    assert summary("echo Failed to initialize NVML; exit 9").endswith("Failed to initialize NVML")
    assert observe.scratch()["containers"] == ""
