"""A change that fails is rolled back, and odd files and mounts do no harm."""

import pytest

from lab import guest, nodeready, observe

CONFIG = "/etc/containerd/config.toml"
FIX = ["--yes", "--only", "containerd.cgroup-driver", "--only", "sysctl.ip-forward"]
# With the new config, containerd finds a folder where its socket belongs.
TRAP = f"""#!/bin/sh
rm -rf /run/containerd/containerd.sock
! grep -q 'SystemdCgroup = true' {CONFIG} || mkdir -p /run/containerd/containerd.sock/taken
"""
OBSTACLES = {
    "no space left": """
        cp -a /etc/containerd /run/copy; mount -t tmpfs -o size=16k none /etc/containerd
        cp -a /run/copy/. /etc/containerd; ! cat /dev/zero >/etc/containerd/filler
    """,
    "read-only": "mount --bind -o ro /etc/containerd /etc/containerd",
    "not permitted": f"""
        # What `chattr +i` does.
        perl -e 'open F, "{CONFIG}"; ioctl F, 0x40086602, $flags = pack "i", 0x80010 or die'
    """,
}

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("debian13")]


def test_containerd_that_does_not_come_back_gets_its_old_config() -> None:
    guest.write("/usr/local/bin/trap", TRAP, mode="755")
    unit = "[Service]\nExecStartPre=/usr/local/bin/trap\n"
    guest.write("/etc/systemd/system/containerd.service.d/trap.conf", unit)
    guest.run("systemctl", "daemon-reload")
    before = observe.state()

    fix = nodeready.run("fix", *FIX)

    assert (fix.code, "failed to get listener" in fix.document["error"]) == (4, True)
    assert observe.differences(before, observe.state()) == []
    assert nodeready.run("check", "--only", "containerd.cri").status("containerd.cri") == "pass"


@pytest.mark.parametrize("words", OBSTACLES)
def test_file_that_cannot_be_written_fails_the_round(words: str) -> None:
    guest.shell(OBSTACLES[words])
    before = observe.state() | observe.invocations("containerd")

    fix = nodeready.run("fix", *FIX)

    assert (fix.code, words in fix.document["error"]) == (4, True)
    assert fix.document["rolled_back"]
    assert observe.differences(before, observe.state() | observe.invocations("containerd")) == []


def test_bind_mounted_file_is_edited_where_it_lies() -> None:
    guest.shell(f"cp {CONFIG} /srv/config.toml; mount --bind /srv/config.toml {CONFIG}")
    before = guest.run("cat", CONFIG)

    assert nodeready.run("fix", *FIX).code == 0
    assert "SystemdCgroup = true" in guest.run("cat", "/srv/config.toml")
    assert nodeready.run("undo", "--yes").code == 0
    assert guest.run("cat", "/srv/config.toml") == before


def test_hung_mount_makes_unknown_only_what_lies_in_it() -> None:
    before = nodeready.run("check").findings
    # A FUSE file system whose daemon never answers.
    hang = """
        modprobe fuse; mkdir -p /opt/cni; exec 3<>/dev/fuse
        mount -ict fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung /opt/cni
        exec timeout -sKILL 120 "$@" 3>&3
    """

    report = nodeready.run("check", under=["sh", "-ec", hang, "-"])

    changed = [
        each for id, each in report.findings.items() if each["status"] != before[id]["status"]
    ]
    assert 1 <= len(changed) <= 4
    for finding in changed:
        assert (finding["status"], "/opt/cni" in finding["summary"]) == ("unknown", True)
