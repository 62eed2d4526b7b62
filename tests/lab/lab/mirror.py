"""A second real registry, with a password, and a certificate from a CA that no guest trusts."""

import secrets
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lab import https, keys, network
from lab.cache import RUN
from lab.daemons import Daemon
from lab.registry import Registry

PORT = 5001
RELAY_PORT = 5002
DEAD_PORT = 5003


@contextmanager
def running() -> Iterator[Registry]:
    login = f"puller:{secrets.token_hex(12)}"
    mirror = Registry(Daemon("mirror"), PORT, keys.authority(RUN / "mirror-keys"), login)
    mirror.start()
    try:
        yield mirror
    finally:
        mirror.daemon.stop()


@contextmanager
def relay(limit: float = float("inf")) -> Iterator[threading.Event]:
    """Leads from RELAY_PORT to the mirror, until one connection has carried `limit` bytes.

    It then drops every connection, and sets the event.
    """
    cut = threading.Event()

    def carry(client: socket.socket) -> None:
        carried = 0
        with network.connect(PORT) as server:
            while not cut.is_set():
                source = select.select([client, server], [], [])[0][0]
                if not (chunk := source.recv(65536)):
                    return
                (server if source is client else client).sendall(chunk)
                carried += len(chunk)
                if carried > limit:
                    cut.set()

    with https.accepting(RELAY_PORT, carry):
        yield cut
