"""The generated user-data, given to the real cloud-init as a NoCloud seed."""

import hashlib
from collections.abc import Iterator

import pytest

from lab import cluster, commands, files, guest, nodeready, session, tokens
from lab.commands import wait_for
from lab.disks import HOSTNAME

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("_cloud")]

SEED = "/var/lib/cloud/seed/nocloud"


@pytest.fixture
def _cloud() -> Iterator[None]:
    session.fresh_guest("trixie+cloud")
    # resize2fs fails on the lab's disk, which alone would turn the status to "error".
    guest.write("/etc/cloud/cloud.cfg.d/lab.cfg", "resize_rootfs: false\n")
    with files.serving({"nodeready": nodeready.binary()}):
        yield


def seed(*words: str) -> None:
    """With a line of the user's own after ours."""
    checksum = hashlib.sha256(nodeready.binary().read_bytes()).hexdigest()
    download = ["--binary-url", f"{files.URL}/nodeready", "--binary-sha256", checksum]
    written = commands.run(nodeready.binary(), "cloud-init", *download, *words)
    guest.write(f"{SEED}/user-data", written)
    guest.run("sed", "-i", "/^  - sh .* EXIT$/a\\  - touch /root/theirs", f"{SEED}/user-data")
    guest.write(f"{SEED}/meta-data", f"instance-id: one\nlocal-hostname: {HOSTNAME}\n")
    guest.write(f"{SEED}/network-config", "config: disabled\n")


def test_stock_guest_becomes_a_ready_node_across_a_reboot() -> None:
    token = tokens.issue()
    seed("--", *tokens.join_command(token))
    assert "Valid schema" in guest.run("cloud-init", "schema", "-c", f"{SEED}/user-data")
    guest.install_grub("cgroup_disable=pids")

    guest.start_from_disk()
    wait_for("the Node to turn Ready", lambda: cluster.is_ready(HOSTNAME), timeout=1500, every=10)

    guest.await_boot()
    status = guest.attempt("cloud-init", "status", "--wait", "--long").stdout
    print(status, guest.run("cat", "/var/log/cloud-init-output.log"))
    assert "status: done" in status
    assert "cgroup_disable" not in guest.run("cat", "/proc/cmdline")
    runs = nodeready.run("history").document["runs"]
    assert [run["resumed"]["exit"] for run in runs if run["resumed"]] == [0]
    secrets = ["/etc/nodeready/config.toml", "/etc/nodeready/token-file"]
    assert guest.run("stat", "--format=%a", *secrets, "/root/theirs").split() == [
        "600",
        "600",
        "644",
    ]
    assert token.secret not in guest.console() + guest.run("cat", "/var/log/cloud-init-output.log")


def test_failure_shows_in_the_status_and_on_the_console() -> None:
    wrong = tokens.Token(id=tokens.issue().id)
    flags = ["--server", cluster.SERVER, "--ca-cert-hash", cluster.pin()]
    seed(*flags, "--token-command", f"echo {wrong}")

    guest.reboot()

    status = guest.attempt("cloud-init", "status", "--wait", "--long")
    assert (status.returncode, "status: error" in status.stdout) == (1, True)
    assert "1 failures (runcmd)" in status.stdout
    assert "FAIL  cluster.token" in guest.console()
    guest.run("test", "-e", "/root/theirs")
