"""A worker that has joined at the earlier version, from packages. The scenarios go in order."""

import dataclasses
from collections.abc import Iterator

import pytest

from lab import (
    cluster,
    cni,
    files,
    guest,
    images,
    nodeready,
    observe,
    packages,
    registry,
    session,
    software,
    tokens,
)
from lab.disks import HOSTNAME

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("_worker")]

KUBECONFIG = "/root/drain.conf"
SOURCE = ["--package-repository", packages.SERIES_URL]
# Each run is killed one stage later than the one before.
STAGES = [
    "did take a slot",
    "did install the packages kubeadm",
    "did cordon the Node",
    "ran /usr/bin/kubeadm upgrade node",
    "about to install the packages kubelet",
    "did restart kubelet",
    "did uncordon the Node",
]


@pytest.fixture(scope="module")
def _worker() -> Iterator[None]:
    pause = next(image for image in images.build_all() if image.name == images.PAUSE)
    registry.push(dataclasses.replace(pause, name="pause:3.10"))
    session.bare_guest()
    cni.route_to_pods()
    nodeready.push(with_failpoints=True)
    guest.write(KUBECONFIG, cluster.drainers_kubeconfig(), mode="600")
    # As if it had joined before the control plane was upgraded.
    earlier = ["--kubernetes-version", software.EARLIER, "--skip", "cluster.version-skew"]
    earlier += ["--profile", "guardrails", *SOURCE]
    with files.serving({**packages.repositories(), **packages.series()}):
        line = tokens.join_command(tokens.issue())
        under = ["env", f"NODEREADY_SANDBOX_IMAGE={registry.reference('pause:3.10')}"]
        assert nodeready.run("join", "--yes", *earlier, "--", *line, under=under).code == 0
        yield


def upgrade(to: str, *more: str, failpoint: str = "") -> nodeready.Report:
    under = ["env", f"FAILPOINT=SIGKILL@{failpoint}"] if failpoint else []
    words = ["--yes", "--to", to, "--kubeconfig", KUBECONFIG, *SOURCE, *more]
    return nodeready.run("upgrade", *words, under=under)


def assert_runs_pods_at(version: str) -> None:
    node = cluster.get("node", HOSTNAME)
    assert node["status"]["nodeInfo"]["kubeletVersion"] == f"v{version}"
    assert (cluster.is_ready(HOSTNAME), cluster.is_cordoned(HOSTNAME)) == (True, False)
    installed = observe.programs()
    for package in ("kubeadm", "kubelet"):
        assert installed[f"package {package}"] == f"{version}-1.1 hold ok installed"
    assert "kubeReserved" in guest.run("cat", "/var/lib/kubelet/config.yaml")
    cluster.create_pod("app")
    cluster.wait_until_running("app")
    cluster.kubectl("delete", "pod", "app")


def test_repository_with_the_wrong_key_is_the_cause() -> None:
    words = ["--yes", "--to", software.KUBERNETES, "--kubeconfig", KUBECONFIG]

    failed = nodeready.run("upgrade", *words, "--package-repository", packages.UNSIGNED_URL)

    assert (failed.code, "is not signed" in failed.document["error"]) == (4, True)


def test_skew_and_a_missing_release_are_found_before_the_drain() -> None:
    before = observe.programs()
    check = nodeready.run("check", "--upgrade-to", "1.37")
    assert (check.code, check.status("cluster.version-skew")) == (1, "fail")
    ahead = upgrade("1.35.0")
    assert (ahead.code, "newer than the API server" in ahead.stdout) == (1, True)
    assert upgrade("1.32.0").code == 2
    plan = upgrade(software.KUBERNETES, "--dry-run")
    assert (plan.code, plan.changed) == (0, True)

    missing = upgrade("1.34.77")

    assert (missing.code, cluster.is_cordoned(HOSTNAME), cluster.slots()) == (4, False, [])
    assert "drain the Node" not in missing.document["operation"]["steps"]
    assert observe.differences(before, observe.programs()) == []
    offered = guest.run("apt-cache", "madison", "kubelet")
    assert (software.EARLIER in offered, software.KUBERNETES in offered) == (True, False)


def test_worker_whose_new_kubelet_does_not_start_goes_back_and_keeps_its_slot() -> None:
    failed = upgrade(packages.BROKEN)

    assert (failed.code, "a bad build" in failed.document["error"]) == (4, True)
    assert_runs_pods_at(software.EARLIER)
    assert cluster.slots() == [HOSTNAME]


def test_kill_at_each_stage_is_finished_by_the_next_run() -> None:
    assert nodeready.run("maintain", "--yes", "--kubeconfig", KUBECONFIG).code == 0
    for stage in STAGES:
        assert upgrade(software.KUBERNETES, failpoint=stage).stdout == "", stage

    done = upgrade(software.KUBERNETES)

    assert (done.code, done.faults, cluster.slots()) == (0, {}, [])
    assert done.document["runtime"]["sandbox_image"] == registry.reference(images.PAUSE)
    assert_runs_pods_at(software.KUBERNETES)
    again = upgrade(software.KUBERNETES)
    assert (again.code, again.changed) == (0, False)
    assert nodeready.run("undo", "--yes").code == 1
