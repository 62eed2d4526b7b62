"""A guest: starting it, saving it, and running commands on it as root."""

import shlex
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import commands, disks, images, keys, machines, network, qemu
from lab.cache import REPOSITORY, RUN, cached
from lab.commands import Finished, Word
from lab.daemons import Daemon

STOCK = "stock"
# Off where the kernel's own scheduling matters: in the benchmark, and on a busy host.
is_calmed = True
# Hardening and accounting that are slow to emulate, and that no check looks at.
QUICK_ARGUMENTS = (
    *("init_on_alloc=0", "randomize_kstack_offset=0", "norandmaps", "nokaslr", "nowatchdog"),
    *("transparent_hugepage=never", "psi=0", "cryptomgr.notests"),
    *(f"systemd.setenv={setting}" for setting in images.GO_SETTINGS),
)


def start(suite: str, *kernel_arguments: str) -> None:
    """Starts a stock guest. It boots once; from then on it is restored from the cache."""
    stop()
    image = disks.stock(suite)
    machine = qemu.command(image, (*QUICK_ARGUMENTS * is_calmed, *kernel_arguments))

    def first_boot(folder: Path) -> None:
        boot(image, machine)
        _connection().stop()
        save(STOCK)
        qemu.close()
        qemu.disk().rename(folder / "guest.qcow2")

    kind = "booted" if is_calmed else "booted-plain"
    name = "-".join([kind, suite + machines.current().suffix, *kernel_arguments]).replace("/", "_")
    disk_made = (image / "disk.raw").stat().st_mtime_ns
    saved = cached(name, first_boot, machine, qemu.version(), disk_made)
    shutil.copy(saved / "guest.qcow2", qemu.disk())
    qemu.daemon().start(*machine, "-loadvm", STOCK)
    _resume()
    calm()


def boot(image: Path, machine: list[Word]) -> None:
    base = ["-F", "raw", "-b", str(image / "disk.raw")]
    commands.run(*qemu.program("qemu-img"), "create", "-f", "qcow2", *base, qemu.disk())
    qemu.daemon().start(*machine)
    _await_services()


def calm() -> None:
    """Until its next boot, the guest switches threads less often, which flushes QEMU's caches."""
    if not is_calmed:
        return
    script = """
        for task in /proc/[0-9]*/task/*; do echo 10000000 >/proc/${task##*/}/timerslack_ns; done
        echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
        echo 20000000 >/sys/kernel/debug/sched/base_slice_ns
    """
    attempt("sh", "-c", script)


def stop() -> None:
    _connection().stop()
    qemu.daemon().stop()
    qemu.disk().unlink(missing_ok=True)


def is_running() -> bool:
    return qemu.daemon().pid() is not None


def save(name: str) -> None:
    """Saves memory and disk, until the next `start`."""
    # A running QEMU does not turn the TSC back, and the restored kernel could log that as a stall.
    if name != STOCK:
        shell("echo 1 >/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress")
    qemu.monitor(f"savevm {name}")


def restore(name: str) -> None:
    qemu.monitor(f"loadvm {name}")
    _resume()


def install_grub(*kernel_arguments: str) -> None:
    arguments = " ".join([*qemu.KERNEL_ARGUMENTS.split()[1:], *QUICK_ARGUMENTS, *kernel_arguments])
    settings = ["GRUB_TIMEOUT=0", "GRUB_TERMINAL=serial", f'GRUB_CMDLINE_LINUX="{arguments}"']
    write("/etc/default/grub", "\n".join([*settings, ""]))
    shell("grub-install --force /dev/vda; update-grub")


def start_from_disk() -> None:
    """Starts the machine again, from its own boot loader, and does not log in."""
    _start_again(qemu.command(None))


def start_under_uefi(suite: str | None = None) -> None:
    """With the suite's kernel, or else from the boot loader on the second disk."""
    image = disks.stock(suite) if suite else None
    _start_again([*qemu.command(image, QUICK_ARGUMENTS), *qemu.uefi()])
    await_boot()


def _start_again(machine: list[Word]) -> None:
    run("sync")
    _connection().stop()
    qemu.close()
    qemu.daemon().start(*machine)


def boot_through_grub(*kernel_arguments: str) -> None:
    install_grub(*kernel_arguments)
    start_from_disk()
    await_boot()


def fault(name: str) -> str:
    """One of the scripts that break Vagrant's workers."""
    return (REPOSITORY / "vagrant/faults" / f"{name}.sh").read_text()


def console() -> str:
    """All that the guest has written to its serial port."""
    return qemu.daemon().log.read_text(errors="replace")


def reboot() -> None:
    before = boot_id()
    attempt("systemctl", "reboot")
    await_reboot(before)


def cut_power() -> None:
    """Resets the machine. What the guest has not yet handed to its disk is lost."""
    _connection().stop()
    qemu.monitor("system_reset")
    await_boot()


def await_reboot(before: str) -> None:
    """`before` is the id of the boot that is to end."""
    _connection().stop()

    def has_rebooted() -> bool:
        answer = commands.attempt(*ssh_command("cat /proc/sys/kernel/random/boot_id"))
        if answer.returncode == 0 and answer.stdout.strip() != before:
            return True
        time.sleep(2)
        return False

    qemu.daemon().wait_until("the guest to reboot", has_rebooted, timeout=600)
    await_boot()


def boot_id() -> str:
    return run("cat", "/proc/sys/kernel/random/boot_id").strip()


def attempt(*argv: str, timeout: float = 600) -> Finished:
    return commands.attempt(*ssh_command(shlex.join(argv)), timeout=timeout)


def run(*argv: str, stdin: str | bytes = b"") -> str:
    return commands.run(*ssh_command(shlex.join(argv)), stdin=stdin)


def shell(script: str) -> str:
    return run("sh", "-euc", script)


def write(path: str, content: str | bytes, mode: str = "644") -> None:
    run("install", "-D", f"--mode={mode}", "/dev/stdin", path, stdin=content)


def copy(folder: Path, path: str) -> None:
    """Copies a large folder over plain TCP: ssh's cipher is slow under emulation."""

    def send(listener: socket.socket) -> None:
        with listener.accept()[0] as stream:
            subprocess.run(["tar", "-cC", folder, "."], stdout=stream.fileno(), check=True)

    with network.listen() as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(60)
        sent = thread.submit(send, listener)
        source = f"/dev/tcp/{network.LAB_ADDRESS}/{listener.getsockname()[1]}"
        run("bash", "-ec", f'mkdir -p "$0"; tar -xmC "$0" <{source}', path)
        sent.result()


def ssh_command(*remote: str) -> list[Word]:
    return network.inside(*_ssh(), *remote)


def _connection() -> Daemon:
    """One is shared: under emulation a handshake costs many times what a command does."""
    return Daemon(f"ssh{machines.current().suffix}")


def _socket() -> Path:
    return RUN / f"{_connection().name}.sock"


def _ssh(*options: str) -> list[Word]:
    return [
        *("ssh", "-F", "none", "-i", str(keys.folder() / "ssh"), "-S", str(_socket()), *options),
        *("-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oLogLevel=ERROR", "-oConnectTimeout=10"),
        *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"),
        "-oKexAlgorithms=curve25519-sha256",
        f"root@{machines.current().address}",
    ]


def _connect() -> None:
    _connection().stop()
    _socket().unlink(missing_ok=True)

    def connected() -> bool:
        if _connection().pid() is None:
            _connection().start(*_ssh("-M", "-N"))
        return _socket().exists()

    qemu.daemon().wait_until("the guest's sshd", connected, timeout=600)


def await_boot() -> None:
    _await_services()
    calm()


def _await_services() -> None:
    _connect()
    attempt("systemctl", "is-system-running", "--wait")


def _resume() -> None:
    _connect()
    run("date", f"--set=@{time.time():.3f}")
