"""The lab as a whole."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from lab import cluster, control_plane, daemons, guest, machines, network, packages, registry
from lab.cache import CACHE, RUN, remove
from lab.commands import LabError


@contextmanager
def exclusive() -> Iterator[None]:
    """Keeps two runs from taking the lab from each other."""
    if os.geteuid() != 0:
        raise LabError("the lab needs root")
    # A guest's files get their modes from it.
    os.umask(0o022)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LabError(f"another run is using the lab in {CACHE}") from None
        yield


@contextmanager
def running(keep: bool = False) -> Iterator[None]:
    """A new lab for the length of the block."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with exclusive():
        try:
            up()
            yield
        finally:
            if not keep:
                down()


def up() -> None:
    down()
    remove(RUN)
    RUN.mkdir(mode=0o700)
    network.create()
    registry.start()
    control_plane.start()


def down() -> None:
    """Leaves the logs, until the next `up`."""
    guest.stop()
    daemons.stop_all()
    network.delete()


def fresh_guest(suite: str, *kernel_arguments: str) -> None:
    """A stock guest that the cluster has never seen."""
    guest.stop()
    cluster.forget_nodes()
    guest.start(suite, *kernel_arguments)


@contextmanager
def second_guest(suite: str = "trixie") -> Iterator[None]:
    """A stock one beside the first, for `machines.on(machines.SECOND)`."""
    with network.second_link():
        try:
            with machines.on(machines.SECOND):
                guest.start(suite)
            yield
        finally:
            with machines.on(machines.SECOND):
                guest.stop()


def bare_guest(first: str = "") -> None:
    """A Debian 13 guest with no runtime and no Kubernetes, whose apt knows only the lab.

    The script `first` runs while they are still there.
    """
    fresh_guest("trixie")
    make_bare(first)


def make_bare(first: str = "") -> None:
    """Turns the current guest, a stock one, into such a guest."""
    guest.shell(f"""
        {first}
        systemctl disable --now kubelet
        rm -r /usr/bin/kubeadm /usr/bin/kubelet /usr/lib/systemd/system/kubelet.service*
        dpkg --purge {" ".join(packages.RUNTIME)}
        rm -rf /etc/cni /etc/containerd /opt/containerd /run/containerd /var/lib/containerd
    """)
    packages.replace_debians_sources()
