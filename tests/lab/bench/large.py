"""Large inputs. These only read, and need no node, so they run on this machine and no guest."""

import contextlib
import ipaddress
import socket
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from bench import works
from bench.race import Race, in_turn, timed
from lab import commands, guest, nodeready
from lab.cache import REPOSITORY, RUN
from lab.commands import LabError, Word

SIGNATURES = REPOSITORY / "src/node/logs/signatures"
LINK = """
link add one type veth peer name other
link set one up
link set other up
address add 192.0.2.1/24 dev one
route add default via 192.0.2.2
"""


def seconds(*argv: Word) -> float:
    """An exit status of 1 is a verdict."""

    def run() -> None:
        if (done := commands.attempt(*argv)).returncode not in (0, 1) or not done.stdout:
            raise LabError(f"{argv} exited {done.returncode}: {done.stderr}")

    return timed(run)


def diagnose(flags: list[str], rounds: int) -> Race:
    """On a real node's journal, from its boot until a pod runs, over and over."""
    works.become_a_member(flags)
    journal = guest.run("journalctl", "-b", "-oshort-iso", "-ukubelet", "-ucontainerd").encode()
    works.start_from("ready", at_rest=True)
    files = (tomllib.loads(file.read_text()) for file in SIGNATURES.glob("*.toml"))
    pieces = [one["pieces"].split("…")[0] for file in files for one in file["signature"]]
    with tempfile.TemporaryDirectory(dir=RUN) as folder:
        log, strings = Path(folder, "log"), Path(folder, "strings")
        strings.write_text("\n".join(pieces))
        with log.open("wb") as file:
            file.writelines([journal] * ((1 << 30) // len(journal)))
        both = in_turn(
            rounds,
            lambda: seconds(nodeready.binary(), "diagnose", "--log", log),
            lambda: seconds("env", "LC_ALL=C", "grep", "-cFf", strings, log),
        )
    return Race("`diagnose` on 1 GiB", "`grep -cFf`", (3, 1.5), *both)


@contextlib.contextmanager
def namespaces() -> Iterator[list[Word]]:
    """A network and mounts of their own, and the words that run a command in them."""
    holder = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        if not child.stdout or not child.stdout.readline():
            raise LabError("cannot make the namespaces")
        inside: list[Word] = ["nsenter", f"--target={child.pid}", "--net", "--mount"]
        commands.run(*inside, "ip", "-batch", "-", stdin=LINK)
        yield inside


def beside_check(what: str, inside: list[Word], rounds: int) -> Race:
    both = in_turn(
        rounds,
        lambda: seconds(*inside, nodeready.binary(), "snapshot", RUN / "snapshot.tar.gz"),
        lambda: seconds(*inside, nodeready.binary(), "check"),
    )
    return Race(f"`snapshot` with {what}", "`check` there", (2, 1.2), *both)


def snapshot_hosts(_: list[str], rounds: int) -> Race:
    blocked = "".join(f"0.0.0.0 ads{number}.example.com\n" for number in range(1_000_000))
    with namespaces() as inside, tempfile.NamedTemporaryFile("w", dir=RUN) as hosts:
        hosts.write(f"127.0.0.1 localhost\n{blocked}127.0.1.1 {socket.gethostname()}\n")
        hosts.flush()
        commands.run(*inside, "mount", "--bind", hosts.name, "/etc/hosts")
        return beside_check("a million hosts lines", inside, 4 * rounds)


def snapshot_routes(_: list[str], rounds: int) -> Race:
    networks = (ipaddress.ip_address("11.0.0.0") + 256 * number for number in range(500_000))
    routes = "".join(f"route add {network}/24 via 192.0.2.2\n" for network in networks)
    with namespaces() as inside:
        commands.run(*inside, "ip", "-batch", "-", stdin=routes)
        return beside_check("500,000 routes", inside, rounds)
