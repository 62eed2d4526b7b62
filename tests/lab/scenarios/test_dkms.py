"""Debian's NVIDIA driver, as DKMS has built it for one of two kernels. It finds no card."""

import pytest

from lab import gpu, guest, nodeready, nvidia, session

pytestmark = pytest.mark.extended


def test_next_kernel_without_the_module_is_named() -> None:
    session.fresh_guest("trixie+dkms", "BOOT_IMAGE=/boot/vmlinuz")
    nodeready.push()
    own = guest.run("uname", "-r").strip()
    other = own.replace("-amd64", "-cloud-amd64")
    assert [own in line for line in guest.run("dkms", "status").splitlines()] == [True]
    gpu.put_on_the_bus(nvidia.DRIVER)
    gpu.add_library("libcuda", nvidia.DRIVER)
    guest.shell("mkdir -p /boot/grub; update-grub")
    menu = guest.run("cat", "/boot/grub/grub.cfg")

    def check(release: str) -> nodeready.Report:
        ids = [word.strip("'") for word in menu.split() if word.startswith("'gnulinux-")]
        default = f"{ids[1]}>{next(id for id in ids if f'-{release}-advanced' in id)}"
        guest.run(
            "sed", "-i", f's/set default="[^$]*"/set default="{default}"/', "/boot/grub/grub.cfg"
        )
        only = ["--only=kernel.next-boot", "--only=gpu.version-match", "--only=gpu.driver"]
        return nodeready.run("check", "--profile=kubeadm,gpu", *only, under=gpu.under())

    good = check(own)
    for id in ("kernel.next-boot", "gpu.driver", "gpu.version-match"):
        assert good.findings[id]["after_reboot"] == "pass", id
    found = check(other).findings["kernel.next-boot"]
    assert (found["after_reboot"], "the NVIDIA module" in found["summary"]) == ("fail", True)

    # An upgrade has replaced the files, and the old module is still loaded.
    guest.run("sed", "-i", f"s/{nvidia.DRIVER}/550.144.03/", "/srv/gpu/driver/nvidia/version")
    found = check(own).findings["gpu.version-match"]
    assert (found["now"], found["after_reboot"]) == ("fail", "pass")

    guest.run("dkms", "uninstall", f"nvidia-current/{nvidia.DRIVER}")
    assert check(own).findings["gpu.driver"]["after_reboot"] == "fail"
