"""The emulated machine that a guest runs on."""

import json
import socket
from pathlib import Path

from lab import network
from lab.cache import RUN
from lab.commands import LabError, Word, run, wait_for
from lab.daemons import Daemon

DAEMON = Daemon("guest")
DISK = RUN / "guest.qcow2"
MONITOR = RUN / "monitor.sock"

KERNEL_ARGUMENTS = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off"


def command(image: Path, kernel_arguments: tuple[str, ...]) -> list[Word]:
    return [
        *("qemu-system-x86_64", "-machine", "q35", "-accel", "tcg,thread=multi", "-cpu", "max"),
        *("-smp", "2", "-m", "3072", "-nographic", "-device", "virtio-rng-pci"),
        *("-drive", f"file={DISK},if=virtio,cache=unsafe"),
        *("-netdev", f"tap,id=lab,ifname={network.TAP},script=no,downscript=no"),
        *("-device", "virtio-net-pci,netdev=lab"),
        *("-qmp", f"unix:{MONITOR},server=on,wait=off"),
        *("-kernel", image / "kernel", "-initrd", image / "initrd"),
        *("-append", " ".join([KERNEL_ARGUMENTS, *kernel_arguments])),
    ]


def version() -> str:
    return run("qemu-system-x86_64", "--version")


def monitor(line: str) -> None:
    """Runs one of the monitor commands that answer only when they fail."""
    requests = [
        {"execute": "qmp_capabilities"},
        {"execute": "human-monitor-command", "arguments": {"command-line": line}, "id": 1},
    ]
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(300)
        stream.connect(str(MONITOR))
        stream.sendall("".join(map(json.dumps, requests)).encode())
        with stream.makefile() as replies:
            reply = next((each for each in map(json.loads, replies) if "id" in each), None)
    # QEMU may end before it has answered `quit`.
    if complaint := reply and (reply.get("error") or reply["return"]):
        raise LabError(f"QEMU answered `{line}` with: {complaint}")


def close() -> None:
    """Ends QEMU in a way that leaves its disk file sound."""
    monitor("quit")
    wait_for("QEMU to end", lambda: DAEMON.pid() is None, timeout=60, every=0.1)
