"""Kernel arguments through systemd-boot and extlinux, and an initramfs through dracut."""

import pytest

from lab import gpu, guest, nodeready, qemu, session

pytestmark = pytest.mark.extended

NO_PIDS = "cgroup_disable=pids"
ARGUMENTS = " ".join([qemu.KERNEL_ARGUMENTS, *guest.QUICK_ARGUMENTS, NO_PIDS])


@pytest.fixture(autouse=True)
def _guest() -> None:
    session.fresh_guest("trixie+system")
    nodeready.push()


def assert_the_argument_goes(regenerate: str) -> None:
    """`regenerate` writes the entries anew, as a kernel's upgrade does."""
    before, boot = guest.run("cat", "/proc/cmdline").split(), guest.boot_id()
    check = nodeready.run("check", "--only", "cgroup.pids", "--only", "kernel.next-boot")
    assert (check.findings["cgroup.pids"]["after_reboot"], NO_PIDS in before) == ("fail", True)
    assert check.status("kernel.next-boot") == "pass"

    assert nodeready.run("fix", "--yes", "--reboot", "--only", "cgroup.pids").code == 3

    guest.await_reboot(boot)
    assert nodeready.resumed()["exit"] == 0
    assert guest.run("cat", "/proc/cmdline").split() == [word for word in before if word != NO_PIDS]
    guest.shell(regenerate)
    assert guest.attempt("grep", "-rIs", NO_PIDS, "/boot").stdout == ""


def test_extlinux() -> None:
    own = ARGUMENTS.removeprefix("root=/dev/vda ")
    guest.write("/etc/default/u-boot", f'U_BOOT_PARAMETERS="{own}"\nU_BOOT_TIMEOUT=1\n')
    guest.shell("u-boot-update; extlinux --install /boot/extlinux")
    # The boot sector shares its block with the superblock, whose old copy is still in the journal.
    guest.shell("fsfreeze --freeze /; fsfreeze --unfreeze /")
    guest.start_from_disk()
    guest.await_boot()

    assert_the_argument_goes("u-boot-update")


def test_systemd_boot_and_dracut() -> None:
    install = "kernel-install add $(uname -r) /boot/vmlinuz-* /boot/initrd.img-*"
    guest.write("/etc/kernel/cmdline", f"{ARGUMENTS}\n")
    guest.write("/etc/dracut.conf.d/quick.conf", 'hostonly=yes\ncompress="zstd -1"\n')
    guest.start_under_uefi("trixie+system")
    guest.shell(f"""
        echo type=uefi | sfdisk --label gpt /dev/vdb; udevadm settle; mkfs.vfat -F 32 /dev/vdb1
        echo '/dev/vdb1 /boot/efi vfat umask=077 0 0' >>/etc/fstab; mount --mkdir /boot/efi
        bootctl install; {install}
    """)
    guest.start_under_uefi()

    gpu.plug_in()
    gpu.give_one_to_nouveau()
    # dracut reads each module that is listed.
    guest.shell("install -D $(modinfo -n dummy) /lib/modules/$(uname -r)/updates/nvidia.ko")
    ban = nodeready.run("fix", "--yes", "--only=gpu.nouveau", "--allow=reboot", under=gpu.under())
    assert (ban.code, ban.document["reboot_required"]) == (3, True)
    # The boot loader reads a copy.
    assert "nodeready-nouveau.conf" in guest.shell("lsinitrd /boot/efi/*/*/initrd*")

    assert_the_argument_goes(install)
