"""What is slow to make is made once, in a folder named after the hash of its recipe."""

import hashlib
import inspect
import os
import time
from collections.abc import Callable
from pathlib import Path

from lab.commands import note, run

REPOSITORY = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("NODEREADY_LAB_CACHE") or "/var/cache/nodeready-lab").resolve()
# Logs, sockets, process ids and the guest's disk, for the lab that is up.
RUN = CACHE / "run"


def cached(name: str, build: Callable[[Path], None], *inputs: object) -> Path:
    """The folder that `build` fills. The recipe is the source of `build`, and the inputs."""
    key = hashlib.sha256(repr((inspect.getsource(build), inputs)).encode()).hexdigest()[:12]
    folder = CACHE / name / key
    # A mark beside the folder, not a rename: a conda environment cannot be moved.
    complete = folder.with_suffix(".complete")
    if not complete.exists():
        note(f"making {name}")
        started = time.monotonic()
        remove(folder.parent)
        folder.mkdir(parents=True)
        build(folder)
        complete.touch()
        note(f"made {name} in {time.monotonic() - started:.0f} s")
    return folder


def remove(folder: Path) -> None:
    run("rm", "-rf", "--one-file-system", "--", folder)
