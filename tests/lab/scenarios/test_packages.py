"""What scripts/package makes, and the ways to install it."""

import os
from pathlib import Path

import pytest

from lab import cluster, commands, guest, nodeready, session, tokens
from lab.cache import CACHE, REPOSITORY
from lab.disks import HOSTNAME

pytestmark = pytest.mark.extended


def assert_joins(program: str) -> None:
    guest.run(program, "join", "--yes", "--", *tokens.join_command(tokens.issue()))
    assert cluster.is_ready(HOSTNAME)


def test_deb_gives_a_binary_that_needs_nothing_else(dist: Path) -> None:
    session.fresh_guest("trixie")
    guest.write("/tmp/nodeready.deb", next(dist.glob("*.deb")).read_bytes())
    guest.run("dpkg", "--install", "/tmp/nodeready.deb")
    only = ["--only", "sysctl.ip-forward"]

    assert guest.attempt("/usr/bin/nodeready", "check", *only).returncode == 1
    guest.run("nodeready", "fix", "--yes", *only)
    guest.run("nodeready", "check", *only)
    assert "sysctl.d" in guest.run("nodeready", "explain", "sysctl.ip-forward")
    assert "NODEREADY JOIN" in guest.run("zcat", "/usr/share/man/man1/nodeready.1.gz")
    guest.run("bash", "-ec", ". /usr/share/bash-completion/completions/nodeready")


def test_deb_joins_a_host(dist: Path) -> None:
    session.fresh_guest("trixie")
    guest.write("/tmp/nodeready.deb", next(dist.glob("*.deb")).read_bytes())
    guest.run("dpkg", "--install", "/tmp/nodeready.deb")

    assert_joins("/usr/bin/nodeready")


def test_cargo_install_from_git_joins_a_host(tmp_path: Path) -> None:
    """Builds the last commit, from outside the checkout, so .cargo/config.toml is not read."""
    commands.run(
        *("env", f"--chdir={tmp_path}", "AWS_LC_SYS_NO_JITTER_ENTROPY=1"),
        *("cargo", "install", "--locked", "--git", REPOSITORY.as_uri(), "nodeready"),
        *("--root", tmp_path, "--target-dir", CACHE / "cargo-install"),
        timeout=3600,
    )
    session.fresh_guest("trixie")
    guest.write(nodeready.PROGRAM, (tmp_path / "bin/nodeready").read_bytes(), mode="755")

    assert_joins(nodeready.PROGRAM)


def test_rpm_holds_the_binary(dist: Path) -> None:
    listing = commands.run("rpm", "--query", "--list", "--package", next(dist.glob("*.rpm")))
    assert {"/usr/bin/nodeready", "/usr/share/man/man1/nodeready.1.gz"} <= set(listing.split())


def test_rpm_is_installed_verified_and_erased(dist: Path) -> None:
    session.fresh_guest("trixie+rpm")
    guest.write("/tmp/nodeready.rpm", next(dist.glob("*.rpm")).read_bytes())
    # On Debian, rpm knows of no C library.
    guest.run("rpm", "--install", "--nodeps", "/tmp/nodeready.rpm")

    guest.run("rpm", "--verify", "--nodeps", "nodeready")
    assert guest.attempt("nodeready", "check", "--only", "sysctl.ip-forward").returncode == 1
    assert "NODEREADY JOIN" in guest.run("zcat", "/usr/share/man/man1/nodeready.1.gz")
    guest.run("rpm", "--erase", "nodeready")
    assert guest.attempt("test", "-e", "/usr/bin/nodeready").returncode == 1


def test_install_script_refuses_a_wrong_checksum(dist: Path, tmp_path: Path) -> None:
    commands.run(dist / "install.sh", dist, tmp_path / "good")
    assert (tmp_path / "good/bin/nodeready").read_bytes() == nodeready.binary().read_bytes()

    os.truncate(next(dist.glob("nodeready-*-x86_64.tar.gz")), 1 << 20)
    refused = commands.attempt(dist / "install.sh", dist, tmp_path / "bad")

    assert (refused.returncode, "checksum" in refused.stderr) == (1, True)
    assert not (tmp_path / "bad").exists()
