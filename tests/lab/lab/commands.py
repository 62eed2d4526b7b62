"""Running programs, and waiting for things, with errors that say what happened."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Word = str | Path
Finished = subprocess.CompletedProcess[str]


class LabError(Exception):
    """The lab failed, as opposed to an assertion about nodeready."""


def attempt(*argv: Word, stdin: str | bytes = b"", timeout: float = 600) -> Finished:
    """Runs a program to its end, whatever its exit status."""
    words = [str(word) for word in argv]
    data = stdin.encode() if isinstance(stdin, str) else stdin
    try:
        done = subprocess.run(words, input=data, capture_output=True, timeout=timeout)
    except FileNotFoundError:
        raise LabError(f"{words[0]} is not installed") from None
    except subprocess.TimeoutExpired as late:
        said = (late.stderr or b"").decode(errors="replace")
        raise LabError(f"{shlex.join(words)} ran for over {timeout} s\n{said}") from None
    stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    return Finished(words, done.returncode, stdout, stderr)


def run(*argv: Word, stdin: str | bytes = b"", timeout: float = 600) -> str:
    """Runs a program that must succeed, and returns its standard output."""
    done = attempt(*argv, stdin=stdin, timeout=timeout)
    if done.returncode != 0:
        said = (done.stdout + done.stderr)[-4000:]
        raise LabError(f"{shlex.join(done.args)} exited {done.returncode}\n{said}")
    return done.stdout


def wait_for(what: str, probe: Callable[[], T | None], timeout: float, every: float = 1) -> T:
    """Returns the probe's first true answer."""
    deadline = time.monotonic() + timeout
    while not (answer := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout} s for {what}")
        time.sleep(every)
    return answer


def note(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)
