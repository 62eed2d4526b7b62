"""Background programs in the lab's namespace. Each has a log, and a file that identifies it."""

import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab import network
from lab.cache import RUN
from lab.commands import LabError, Word, wait_for


@dataclass(frozen=True)
class Daemon:
    name: str

    @property
    def log(self) -> Path:
        return RUN / f"{self.name}.log"

    @property
    def _record(self) -> Path:
        return RUN / f"{self.name}.pid"

    def start(self, *argv: Word) -> None:
        self.stop()
        words = [str(word) for word in network.inside(*argv)]
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(self.log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        pid = os.posix_spawnp(words[0], words, os.environ, file_actions=streams, setsid=True)
        self._record.write_text(f"{pid} {_birth(pid)}")

    def pid(self) -> int | None:
        """None once it has ended, also where its id has since gone to another process."""
        with suppress(FileNotFoundError, ValueError):
            pid, birth = self._record.read_text().split()
            if _birth(int(pid)) == birth:
                return int(pid)
        return None

    def wait_until(self, what: str, probe: Callable[[], bool], timeout: float) -> None:
        """Waits for the probe, but not for a program that has ended."""

        def answers() -> bool:
            if self.pid() is None:
                said = self.log.read_text(errors="replace")[-2000:]
                raise LabError(f"{self.name} has ended:\n{said}")
            return probe()

        wait_for(f"{what} (see {self.log})", answers, timeout, every=0.2)

    def stop(self) -> None:
        # Nothing in the lab has state that is worth a clean exit.
        if pid := self.pid():
            with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                select.select([process], [], [], 60)
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        self._record.unlink(missing_ok=True)


def stop_all() -> None:
    """Stops those of a run that crashed, too."""
    for record in RUN.glob("*.pid"):
        Daemon(record.stem).stop()


def _birth(pid: int) -> str | None:
    """The boot and the tick in which a living process started."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state == "Z" else f"{boot}/{fields[18]}"
