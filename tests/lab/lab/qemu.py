"""The emulated machine that a guest runs on."""

import json
import shutil
import socket
from pathlib import Path

from lab import machines, software
from lab.cache import RUN
from lab.commands import LabError, Word, run, wait_for
from lab.daemons import Daemon

# Without no_timer_check, the kernel panics when a busy host stalls QEMU early in the boot.
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off tsc=reliable no_timer_check"
)


def daemon() -> Daemon:
    return Daemon(f"guest{machines.current().suffix}")


def disk() -> Path:
    return RUN / f"{daemon().name}.qcow2"


def _monitor() -> Path:
    return RUN / f"monitor{machines.current().suffix}.sock"


def program(name: str, tree: Path | None = None) -> list[Word]:
    """One of Debian 13's QEMU programs, unpacked and run by its own loader.

    Before 8.1, QEMU now and then panics a guest with two CPUs whose kernel patches its own code.
    """
    tree = tree or _tree()
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader: list[Word] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    return ["env", f"QEMU_MODULE_DIR={libraries}/qemu", *loader, tree / "usr/bin" / name]


def _tree() -> Path:
    return software.debian("qemu", "trixie", "extract", ["qemu-system-x86", "qemu-utils"])


def devices() -> list[Word]:
    return [
        *("-smp", "2", "-m", "3072", "-nographic", "-vga", "none", "-device", "virtio-rng-pci"),
        *("-drive", f"file={disk()},if=virtio,cache=unsafe"),
        *("-netdev", f"tap,id=lab,ifname={machines.current().tap},script=no,downscript=no"),
        *("-device", "virtio-net-pci,netdev=lab,romfile="),
        *("-qmp", f"unix:{_monitor()},server=on,wait=off"),
    ]


def uefi() -> list[Word]:
    """The firmware, and an empty second disk for its system partition. Both last until `up`."""
    firmware = software.debian("ovmf", "trixie", "extract", ["ovmf"]) / "usr/share/OVMF"
    variables, second = RUN / "uefi.fd", RUN / "uefi.raw"
    if not variables.exists():
        shutil.copy(firmware / "OVMF_VARS_4M.fd", variables)
        run("truncate", "--size=512M", second)
    return [
        *("-drive", f"file={firmware}/OVMF_CODE_4M.fd,if=pflash,format=raw,readonly=on"),
        *("-drive", f"file={variables},if=pflash,format=raw"),
        *("-drive", f"file={second},if=virtio,format=raw,cache=unsafe"),
    ]


def command(image: Path | None, kernel_arguments: tuple[str, ...] = ()) -> list[Word]:
    """Without an image, whose kernel QEMU loads itself, the disk's own boot loader runs."""
    machine: list[Word] = [
        *program("qemu-system-x86_64"),
        *("-L", _tree() / "usr/share/seabios", "-L", _tree() / "usr/share/qemu"),
        # The features of later CPUs are slow to emulate.
        *("-machine", "q35", "-accel", "tcg,thread=multi", "-cpu", "Westmere"),
        # Each unused device costs the guest's boot a driver.
        *("-machine", "sata=off,smbus=off", "-parallel", "none"),
        *devices(),
    ]
    if image:
        machine += ["-kernel", image / "kernel", "-initrd", image / "initrd"]
        machine += ["-append", " ".join([KERNEL_ARGUMENTS, *kernel_arguments])]
    else:
        # Emulated, the BIOS hangs in system management mode when GRUB calls it.
        machine += ["-machine", "smm=off"]
    return machine


def version() -> str:
    return run(*program("qemu-system-x86_64"), "--version")


def monitor(line: str) -> None:
    """Runs one of the monitor commands that answer only when they fail."""
    requests = [
        {"execute": "qmp_capabilities"},
        {"execute": "human-monitor-command", "arguments": {"command-line": line}, "id": 1},
    ]
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(300)
        stream.connect(str(_monitor()))
        stream.sendall("".join(map(json.dumps, requests)).encode())
        with stream.makefile() as replies:
            reply = next((each for each in map(json.loads, replies) if "id" in each), None)
    # QEMU may end before it has answered `quit`.
    if complaint := reply and (reply.get("error") or reply["return"]):
        raise LabError(f"QEMU answered `{line}` with: {complaint}")


def close() -> None:
    """Ends QEMU in a way that leaves its disk file sound."""
    monitor("quit")
    wait_for("QEMU to end", lambda: daemon().pid() is None, timeout=60, every=0.1)
