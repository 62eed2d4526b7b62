"""The lab's network namespace. It has no link to the host, so no traffic can leave it."""

import ctypes
import hashlib
import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.cache import CACHE
from lab.commands import Word, run

# Named after the cache, so that labs with different caches do not meet.
NAMESPACE = f"nodeready-{hashlib.sha256(bytes(CACHE)).hexdigest()[:8]}"
LAB_ADDRESS = "10.99.0.1"
GUEST_ADDRESS = "10.99.0.2"
TAP = "tap0"

HANDLE = Path("/run/netns", NAMESPACE)
# Fixed, because a saved guest remembers it.
TAP_MAC = "02:00:0a:63:00:01"


def inside(*argv: Word) -> list[Word]:
    """The command line that runs a program in the namespace, where no proxy can be reached."""
    return ["ip", "netns", "exec", NAMESPACE, "env", "NO_PROXY=*", "no_proxy=*", *argv]


def create() -> None:
    run("ip", "netns", "add", NAMESPACE)
    steps = [
        "link set lo up",
        f"tuntap add {TAP} mode tap",
        f"address add {LAB_ADDRESS}/24 dev {TAP}",
        f"link set {TAP} address {TAP_MAC} up",
    ]
    run("ip", "-netns", NAMESPACE, "-batch", "-", stdin="\n".join(steps) + "\n")


def exists() -> bool:
    return HANDLE.exists()


def delete() -> None:
    if exists():
        run("ip", "netns", "delete", NAMESPACE)


def connect(port: int) -> socket.socket:
    """A connection to one of the lab's servers."""
    return _from_inside(lambda: socket.create_connection((LAB_ADDRESS, port), timeout=60))


def listen(port: int = 0) -> socket.socket:
    """A socket that the guest can connect to."""
    return _from_inside(lambda: socket.create_server((LAB_ADDRESS, port)))


def _from_inside(make: Callable[[], socket.socket]) -> socket.socket:
    def enter_and_make() -> socket.socket:
        with HANDLE.open() as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return make()

    # setns moves only the calling thread, and a socket stays where it was made.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_make).result()
