"""NVIDIA's own programs on a guest: Debian's nvidia-smi, and those of NVIDIA_PROGRAMS."""

import json
import os
from pathlib import Path

from lab import gpu, guest, software

PROGRAMS = Path(folder) if (folder := os.environ.get("NVIDIA_PROGRAMS")) else None
TOOLKIT = ("nvidia-ctk", "nvidia-container-runtime", "nvidia-cdi-hook")
# That of Debian 13's nvidia-smi, which refuses another.
DRIVER = "550.163.01"
# The mock looks for it beside its own folder.
CONFIG = "/config/config.yaml"


def install(programs: Path) -> None:
    gpu.plug_in(programs / f"libnvidia-ml.so.{DRIVER}", DRIVER)
    for program in (*(programs / name for name in TOOLKIT), _smi()):
        guest.write(f"/usr/bin/{program.name}", program.read_bytes(), mode="755")
    guest.shell("""
        cd /dev; rm nvidia*
        mknod nvidia0 c 195 0; mknod nvidia1 c 195 1; mknod nvidiactl c 195 255
        mknod nvidia-uvm c 510 0; mknod nvidia-uvm-tools c 510 1
    """)
    configure()


def configure(failure: str = "healthy", mig: str = "disabled") -> None:
    """Has the mock NVML show two A100s, of which the second may fail."""
    devices: list[dict[str, object]] = [
        {
            "index": index,
            "uuid": f"GPU-{index:08}-0000-0000-0000-{0:012}",
            "minor_number": index,
            "pci": {"bus_id": address.upper()},
        }
        for index, address in enumerate(gpu.ADDRESSES)
    ]
    devices[1]["failure"] = {"mode": failure}
    usual = {
        "name": "NVIDIA A100-SXM4-40GB",
        "ecc": {"mode_current": "enabled"},
        "mig": {"mode_current": mig, "mode_pending": mig},
    }
    system = {"driver_version": DRIVER, "nvml_version": f"12.{DRIVER}", "num_devices": 2}
    config = {"version": "1.0", "system": system, "device_defaults": usual, "devices": devices}
    guest.write(CONFIG, json.dumps(config))


def _smi() -> Path:
    tree = software.debian("nvidia-smi", "trixie", "extract", ["nvidia-smi"], software.NON_FREE)
    return tree / "usr/lib/nvidia/current/nvidia-smi"
