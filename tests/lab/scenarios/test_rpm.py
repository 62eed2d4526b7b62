"""dnf 4, dnf5 and zypper, as Debian packages them, on a guest that names another distribution."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import bundles, files, gpu, guest, nodeready, rpms, session, software

pytestmark = pytest.mark.extended

# The guest, its os-release, and what its routine upgrade is.
MANAGERS = {
    "dnf4": ("trixie+rpm", "ID=rocky", ["dnf", "upgrade", "-y"]),
    "zypper": ("trixie+rpm", "ID=opensuse-leap\nID_LIKE=suse", ["zypper", "-n", "update"]),
    "dnf5": ("forky+dnf", "ID=fedora", ["dnf", "upgrade", "-y"]),
}
# As kubernetes.io's guide has it.
GUIDE = """[kubernetes]
name=Kubernetes
baseurl={base}/rpm/
enabled=1
gpgcheck=1
gpgkey={base}/rpm/repodata/repomd.xml.key
exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni
"""
DOWN = f"[down]\nname=down\nbaseurl={files.URL}/nothing\nenabled=1\nautorefresh=1\n"


@pytest.fixture(scope="module")
def bundle() -> Iterator[Path]:
    made = bundles.with_the_toolkit()
    with files.serving(rpms.repositories()):
        yield made


def install(version: str, *more: str, url: str = rpms.URL) -> nodeready.Report:
    words = ["--profile", "kubeadm", "--only", "kubelet.installed", "--package-repository", url]
    return nodeready.run("fix", "--yes", *words, "--kubernetes-version", version, *more)


def assert_installed(version: str) -> None:
    query = ["rpm", "--query", "--queryformat=%{VERSION} ", "kubeadm", "kubelet"]
    assert guest.run(*query).split() == [version, version]
    assert guest.run("kubeadm", "version", "--output=short") == f"v{version}\n"


@pytest.mark.parametrize("manager", MANAGERS)
def test_packages_are_installed_held_and_moved(manager: str, bundle: Path) -> None:
    suite, release, routine_upgrade = MANAGERS[manager]
    session.fresh_guest(suite)
    nodeready.push()
    guest.shell("""
        systemctl disable --now kubelet
        rm -r /usr/bin/kubeadm /usr/bin/kubelet /usr/lib/systemd/system/kubelet.service*
        rm /etc/os-release; mkdir -p /etc/yum.repos.d /etc/zypp/repos.d; rpm --initdb
        [ ! -e /usr/bin/dnf5 ] || ln -s dnf5 /usr/bin/dnf
        # Debian turns on a plugin that Fedora does not install.
        rm -f /etc/dnf/libdnf5-plugins/local.conf
    """)
    guest.write("/etc/os-release", f"{release}\nVERSION_ID=9\n")
    guest.write("/etc/dnf/vars/releasever", "9\n")
    guest.write("/etc/zypp/repos.d/down.repo", DOWN)

    assert install(software.EARLIER, url=rpms.UNSIGNED_URL).code == 4
    assert guest.attempt("rpm", "--query", "kubelet").returncode == 1
    assert install(software.EARLIER).code == 0

    assert guest.attempt(*routine_upgrade).returncode in (0, 106)
    assert_installed(software.EARLIER)
    assert install(software.EARLIER).changed is False
    base = rpms.URL.format(minor=rpms.series(software.KUBERNETES))
    folder = "/etc/zypp/repos.d" if manager == "zypper" else "/etc/yum.repos.d"
    guest.write(f"{folder}/kubernetes.repo", GUIDE.format(base=base))

    assert install(software.KUBERNETES, "--allow", "restart").code == 0

    assert guest.attempt(*routine_upgrade).returncode in (0, 106)
    assert_installed(software.KUBERNETES)

    gpu.put_on_the_bus(gpu.DRIVER)
    guest.copy(bundle, bundles.PATH)
    guest.write(f"{folder}/down.repo", f"{DOWN}skip_if_unavailable=0\n")
    offline = ["--yes", "--offline", bundles.PATH, "--only", "gpu.toolkit"]
    assert nodeready.run("fix", *offline, under=gpu.under()).status("gpu.toolkit") == "pass"
    guest.run("rpm", "--query", *bundles.PACKAGES)
