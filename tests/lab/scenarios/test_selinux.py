"""A guest that enforces Debian's SELinux policy."""

import pytest

from lab import files, guest, nodeready, releases, session, software

pytestmark = pytest.mark.extended

CONFIG = "/etc/containerd/config.toml"
OWN_LABEL = "system_u:object_r:etc_t:s0:c7"


def mislabelled() -> set[str]:
    """By the policy's own word."""
    places = ["/etc", "/opt", "/usr/local", "/var/lib/nodeready"]
    return set(guest.run("restorecon", "-Rinv", *places).splitlines())


def label(path: str) -> str:
    return guest.run("stat", "--printf=%C", path)


def test_labels_survive_edits_downloads_and_undo() -> None:
    session.fresh_guest("trixie+system", "security=selinux", "enforcing=1")
    nodeready.push()
    guest.shell(f"""
        systemctl disable --now kubelet
        rm -r /usr/bin/kubeadm /usr/bin/kubelet /usr/lib/systemd/system/kubelet.service*
        chcon {OWN_LABEL} {CONFIG} /etc/fstab
        echo '/swap none swap sw,nofail 0 0' >>/etc/fstab
    """)
    # As container-selinux has it. Debian's policy knows the kubelet only in /usr/bin.
    rule = "/usr/local/bin/kubelet -- system_u:object_r:kubelet_exec_t:s0\n"
    guest.run("tee", "/etc/selinux/default/contexts/files/file_contexts.local", stdin=rule)
    assert guest.run("getenforce") == "Enforcing\n"
    stock, before = guest.run("cat", CONFIG, "/etc/fstab"), mislabelled()
    node = ["--profile=kubeadm", f"--kubernetes-version={software.KUBERNETES}", "--skip=images.*"]
    source = ["--install-from=download", f"--download-mirror={releases.URL}"]

    with files.serving(releases.for_kubeadm()):
        fix = nodeready.run("fix", "--yes", *node, *source, under=releases.with_versions())

    assert (fix.code, fix.status("host.selinux")) == (0, "pass")
    assert "SystemdCgroup = true" in guest.run("cat", CONFIG)
    assert [label(CONFIG), label("/etc/fstab")] == [OWN_LABEL] * 2
    assert mislabelled() == before
    assert ":kubelet_exec_t:" in label("/usr/local/bin/kubelet")

    assert nodeready.run("undo", "--yes").code == 0

    assert guest.run("cat", CONFIG, "/etc/fstab") == stock
    assert [label(CONFIG), label("/etc/fstab")] == [OWN_LABEL] * 2
    assert mislabelled() == before
    assert guest.run("getenforce") == "Enforcing\n"
