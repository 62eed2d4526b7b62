"""A host with no containerd, kubeadm or kubelet gets them: as packages, downloads or a bundle."""

import pytest

from lab import (
    bundles,
    cluster,
    files,
    guest,
    images,
    nodeready,
    observe,
    packages,
    registry,
    releases,
    software,
    tokens,
)
from lab.disks import HOSTNAME

pytestmark = pytest.mark.usefixtures("bare")

DOWNLOADED = [
    *(f"/usr/local/bin/{name}" for name in ("kubeadm", "kubelet", "runc", *releases.CONTAINERD)),
    *(f"/opt/cni/bin/{name}" for name in releases.PLUGINS),
]


def state() -> dict[str, str]:
    return observe.files() | observe.programs()


def assert_registered_at_the_clusters_version() -> None:
    node = cluster.get("node", HOSTNAME)["status"]["nodeInfo"]
    assert node["kubeletVersion"] == f"v{software.KUBERNETES}"
    services = observe.services()
    for unit in ("containerd", "kubelet"):
        assert services[f"{unit} UnitFileState"] == "enabled", unit


def assert_installed_without_packages() -> None:
    installed = observe.programs()
    for program in DOWNLOADED:
        assert installed[program].startswith("-rwxr-xr-x "), program
    assert "package containerd" not in installed


def join_from_downloads(served: files.Files) -> nodeready.Report:
    flags = ["--install-from", "download", "--download-mirror", releases.URL]
    join = ["--yes", "--wait", "registered", *flags, "--", *tokens.join_command(tokens.issue())]
    with files.serving(served):
        return nodeready.run("join", *join, under=releases.with_versions())


def test_join_from_packages() -> None:
    flags = ["--yes", "--wait", "registered", "--package-repository", packages.KUBERNETES_URL]

    with files.serving(packages.repositories()):
        report = nodeready.run("join", *flags, "--", *tokens.join_command(tokens.issue()))

    assert (report.code, report.changed) == (0, True)
    assert_registered_at_the_clusters_version()
    installed = observe.programs()
    for package in ("kubeadm", "kubelet"):
        assert installed[f"package {package}"] == f"{packages.KUBERNETES_VERSION} hold ok installed"
    assert installed["package containerd"].startswith(packages.debians_version("containerd"))
    assert installed.keys().isdisjoint(DOWNLOADED)

    guest.run("rm", "/var/lib/nodeready/programs.json")
    assert nodeready.programs_of_check().isdisjoint({"containerd", "kubelet"})
    guest.run("cp", "--preserve", "--remove-destination", "/bin/false", "/usr/bin/kubelet")
    assert nodeready.run("check", "--only", "kubelet.installed").code == 1


@pytest.mark.extended
def test_failing_package_manager_rolls_its_round_back() -> None:
    guest.write("/etc/apt/apt.conf.d/fail", 'DPkg::Pre-Invoke {"echo out of luck >&2; false";};')
    flags = ["--yes", "--kubernetes-version", software.KUBERNETES, "--only", "kubelet.installed"]
    before = state()

    with files.serving(packages.repositories()):
        report = nodeready.run("fix", *flags, "--package-repository", packages.KUBERNETES_URL)

    assert (report.code, "out of luck" in report.document["error"]) == (4, True)
    assert report.document["rolled_back"]
    assert observe.differences(before, state()) == []


@pytest.mark.extended
def test_download_with_a_wrong_checksum_installs_nothing() -> None:
    sound = releases.for_kubeadm()
    runc = next(path for path in sound if path.endswith("/runc.amd64"))
    before = state()

    report = join_from_downloads(sound | {runc: files.read(sound[runc]) + b"\0"})

    assert report.code == 4
    assert "checksum" in report.document["error"]
    assert observe.differences(before, state()) == []


@pytest.mark.extended
def test_join_from_downloads() -> None:
    report = join_from_downloads(releases.for_kubeadm())

    assert (report.code, report.changed) == (0, True)
    assert_registered_at_the_clusters_version()
    assert_installed_without_packages()


def test_join_from_a_bundle_with_no_registry_once_it_is_intact() -> None:
    bundle = bundles.make(releases.for_kubeadm())
    guest.copy(bundle, bundles.PATH)
    join = ["--yes", "--offline", bundles.PATH, "--", *tokens.join_command(tokens.issue())]
    archive = min(bundle.glob("images/*.tar"), key=lambda file: file.stat().st_size)
    copy, intact = f"{bundles.PATH}/images/{archive.name}", archive.read_bytes()
    guest.write(copy, intact[:-1] + b"!")
    before = state()

    with registry.stopped():
        refused = nodeready.run("join", *join)

        assert refused.code == 2
        assert archive.name in refused.stderr
        assert observe.differences(before, state()) == []

        guest.write(copy, intact)
        report = nodeready.run("join", *join)

    assert (report.code, report.changed) == (0, True)
    assert cluster.is_ready(HOSTNAME)
    assert_registered_at_the_clusters_version()
    assert "io.cri-containerd.pinned=pinned" in observe.images()[registry.reference(images.PAUSE)]
    assert_installed_without_packages()
