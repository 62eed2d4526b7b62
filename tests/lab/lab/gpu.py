"""Stand-ins for two GPUs, their driver and NVIDIA's toolkit. containerd and apt stay real."""

from pathlib import Path

from lab import files, guest, packages
from lab.cache import cached
from lab.commands import run

DRIVER = "580.95.05"
ADDRESSES = ["0000:3b:00.0", "0000:3c:00.0"]
RUNTIME = "/usr/bin/nvidia-container-runtime"
RUNTIME_LOG = "/run/nvidia-container-runtime.log"
SOURCE = Path(__file__).resolve().parents[2] / "nvml/stand_in.c"
# As the real one does, it gives nvidia-smi to a container that asks for GPUs.
WRAPPER = f"""#!/bin/sh
echo "$@" >>{RUNTIME_LOG}
for word; do [ "$last" != --bundle ] || bundle=$word; last=$word; done
if grep -qs NVIDIA_VISIBLE_DEVICES=all "$bundle/config.json"; then
    install -D /srv/gpu/nvidia-smi "$bundle/rootfs/usr/bin/nvidia-smi"
fi
exec runc "$@"
"""
TOOLKIT = {
    RUNTIME: WRAPPER,
    "/usr/bin/nvidia-ctk": "#!/bin/sh\necho NVIDIA Container Toolkit CLI version 1.20.0\n",
}
# The kernel's side is mounted over /sys and /proc, for nodeready alone.
WITH_GPUS = """#!/bin/sh -e
mount --bind /srv/gpu/devices /sys/bus/pci/devices
mount --bind /srv/gpu/driver /proc/driver
cat /proc/modules /srv/gpu/modules >/run/gpu-modules
mount --bind /run/gpu-modules /proc/modules
exec "$@"
"""


def under(fault: str = "") -> list[str]:
    """What to run nodeready under, for it to see the GPUs with one of the stand-in's faults."""
    repository = f"NODEREADY_GPU_TOOLKIT_REPOSITORY={files.URL}/nvidia"
    return ["env", f"STAND_IN={fault}", repository, "unshare", "--mount", "/srv/gpu/with-gpus"]


def put_on_the_bus(driver: str) -> None:
    """The kernel's side: two GPUs, and a driver that is loaded."""
    guest.write("/srv/gpu/with-gpus", WITH_GPUS, mode="755")
    guest.shell(f"""
        # nodeready will see a copy of /proc/modules, in which it cannot load this.
        modprobe br_netfilter
        cd /srv/gpu
        minor=0
        for address in {" ".join(ADDRESSES)}; do
            mkdir -p devices/$address driver/nvidia/gpus/$address
            echo 0x10de >devices/$address/vendor
            echo 0x030200 >devices/$address/class
            ln -s ../../drivers/nvidia devices/$address/driver
            echo "Device Minor: $minor" >driver/nvidia/gpus/$address/information
            touch /dev/nvidia$minor
            minor=$((minor + 1))
        done
        echo 'NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}' >driver/nvidia/version
        printf '%s 1 0 - Live 0x0\\n' nvidia nvidia_uvm >modules
        touch /dev/nvidiactl /dev/nvidia-uvm /dev/nvidia-uvm-tools
    """)


def plug_in(library: Path | None = None, driver: str = DRIVER) -> None:
    """Gives the guest the GPUs and their driver's files, with the stand-in NVML or another."""
    put_on_the_bus(driver)
    add_library("libnvidia-ml", driver, library)
    add_library("libcuda", driver)
    guest.shell("""
        echo 'updates/nvidia.ko:' >>/lib/modules/$(uname -r)/modules.dep
        echo 'blacklist nouveau' >/etc/modprobe.d/nvidia.conf
    """)


def add_library(name: str, driver: str, file: Path | None = None) -> None:
    """Without a file, a stand-in."""
    guest.write(f"/usr/lib/{name}.so.{driver}", (file or _library(name)).read_bytes())
    guest.shell(f"ln -s {name}.so.{driver} /usr/lib/{name}.so.1; ldconfig")


def give_one_to_nouveau() -> None:
    guest.run("rm", "/etc/modprobe.d/nvidia.conf")
    guest.run("ln", "-sf", "../../drivers/nouveau", f"/srv/gpu/devices/{ADDRESSES[0]}/driver")


def toolkit_repository() -> files.Files:
    def build(folder: Path) -> None:
        tree = folder / "nvidia-container-toolkit"
        (tree / "usr/bin").mkdir(parents=True)
        for path, script in TOOLKIT.items():
            (tree / path[1:]).write_text(script)
            (tree / path[1:]).chmod(0o755)
        packages.pack(tree, {"Version": "1.20.0-1"})
        packages.publish(folder)

    folder = cached("apt-nvidia", build, TOOLKIT)
    listed = {f"nvidia/stable/deb/amd64/{file.name}": file for file in folder.iterdir()}
    return listed | {"nvidia/gpgkey": folder / "Release.key"}


def _library(name: str) -> Path:
    def build(folder: Path) -> None:
        run("cc", "-shared", "-fPIC", f"-Wl,-soname,{name}.so.1", SOURCE, "-o", folder / name)

    return cached(name, build, SOURCE.read_text()) / name
