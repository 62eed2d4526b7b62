"""What is measured. Each work starts from a saved guest, `stock` or `ready`."""

import contextlib
import io
import itertools
import select
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.race import Race, in_turn, timed
from lab import (
    ansible,
    cluster,
    guest,
    https,
    images,
    network,
    nodeready,
    registry,
    session,
    tokens,
)
from lab.commands import LabError, wait_for
from lab.disks import HOSTNAME

# On the guest, so that ssh is not in the figure.
STOPWATCH = """
import subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.monotonic() - started)
"""
# The line of progress with which each stage of a join starts.
STAGES = {
    "...   rehearse": "the rehearsals",
    "...   join": "kubeadm",
    "done  join": "until Ready",
    "done  wait": "the last check",
}
SLOW_PORT = 5004
DELAY = 0.1


def set_up() -> list[str]:
    """Gives the flags that name the cluster."""
    guest.is_calmed = False
    session.fresh_guest("trixie+cloud")
    nodeready.push()
    flags = nodeready.cluster_flags(tokens.issue())
    guest.save("stock")
    guest.run(nodeready.PROGRAM, "fix", "--yes", *flags)
    guest.save("ready")
    return flags


def measured(*argv: str, by: str = STOPWATCH) -> float:
    return float(guest.run("python3", "-ISc", by, *argv))


def start_from(saved: str, *, at_rest: bool = False) -> None:
    guest.restore(saved)
    cluster.forget_nodes()
    if at_rest:
        # Until the join it dies every ten seconds, and would take a CPU from one side or the other.
        guest.run("systemctl", "stop", "kubelet")


def become_a_member(flags: list[str]) -> None:
    start_from("ready")
    guest.run(nodeready.PROGRAM, "join", "--yes", *flags)
    cluster.create_pod("app")
    cluster.wait_until_running("app")


def check(flags: list[str], rounds: int) -> Race:
    start_from("ready", at_rest=True)
    return beside_preflight("`check` before a join", rounds, flags, [])


def check_member(flags: list[str], rounds: int) -> Race:
    become_a_member(flags)
    files = [f"FileAvailable--etc-kubernetes-{name}" for name in ("kubelet.conf", "pki-ca.crt")]
    ignored = f"--ignore-preflight-errors={','.join(files)},Port-10250"
    return beside_preflight("`check` on a member", rounds, [], [ignored])


def beside_preflight(work: str, rounds: int, our_flags: list[str], their_flags: list[str]) -> Race:
    ours = [nodeready.PROGRAM, "check", *our_flags]
    theirs = ["kubeadm", "join", "phase", "preflight", *tokens.join_command(tokens.issue())[2:]]
    theirs += their_flags
    for warming in (ours, theirs):
        guest.run(*warming)
    seconds = in_turn(4 * rounds, lambda: measured(*ours), lambda: measured(*theirs))
    return Race(work, "kubeadm's preflight", (0.3, 0.1), *seconds)


def fix(flags: list[str], rounds: int) -> Race:
    start_from("stock")
    ours = [nodeready.PROGRAM, "fix", "--yes", *flags]
    play()
    guest.run(*ours)
    play(changes=False)
    guest.run("systemctl", "stop", "kubelet")
    seconds = in_turn(
        rounds, lambda: timed(lambda: guest.run(*ours)), lambda: timed(lambda: play(changes=False))
    )
    return Race("`fix --yes`, with nothing to do", "the play", (0.015, 0.01), *seconds)


def join_ready(flags: list[str], rounds: int) -> Race:
    stages: dict[str, list[float]] = {}

    def until_ready(argv: list[str], first: str, starts: dict[str, str]) -> float:
        start_from("ready")
        marks = marked(argv, first, starts) | {f"after {Path(argv[0]).name}": time.monotonic()}
        wait_for("Ready", lambda: cluster.is_ready(HOSTNAME), 600)
        return close_stages(marks, stages)

    ours, theirs = [nodeready.PROGRAM, "join", "--yes", *flags], tokens.join_command(tokens.issue())
    seconds = in_turn(
        rounds,
        lambda: until_ready(ours, "the first check", STAGES),
        lambda: until_ready(theirs, "bare kubeadm", {}),
    )
    return Race("`join` on a ready host, until Ready", "`kubeadm join`", (1.1, 1), *seconds, stages)


def marked(argv: list[str], first: str, starts: dict[str, str]) -> dict[str, float]:
    """Runs a command on the guest, and notes when each stage's line comes on standard error."""
    marks, said = {first: time.monotonic()}, []
    command = guest.ssh_command(shlex.join(argv))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        for line in map(bytes.decode, child.stderr or ()):
            said.append(line)
            marks |= {starts[own]: time.monotonic() for own in starts if line.startswith(own)}
    if child.returncode != 0:
        raise LabError("".join(said))
    return marks


def close_stages(marks: dict[str, float], stages: dict[str, list[float]]) -> float:
    """Ends the last stage now, adds each one's seconds to `stages`, and gives their sum."""
    times = [*marks.values(), time.monotonic()]
    for stage, (start, end) in zip(marks, itertools.pairwise(times), strict=True):
        stages.setdefault(stage, []).append(end - start)
    return times[-1] - times[0]


def join_stock(flags: list[str], rounds: int) -> Race:
    stages: dict[str, list[float]] = {}

    def until_a_pod_runs(argv: list[str], join: Callable[[], dict[str, float]]) -> float:
        start_from("stock")
        cluster.create_pod("app")
        marks = join() | {f"after {Path(argv[0]).name}": time.monotonic()}
        cluster.wait_until_running("app")
        return close_stages(marks, stages)

    def play_then_kubeadm() -> dict[str, float]:
        marks = {"the play": time.monotonic()}
        play()
        return marks | marked(theirs, "bare kubeadm", {})

    ours, theirs = [nodeready.PROGRAM, "join", "--yes", *flags], tokens.join_command(tokens.issue())
    seconds = in_turn(
        rounds,
        lambda: until_a_pod_runs(ours, lambda: marked(ours, "checks and fixes", STAGES)),
        lambda: until_a_pod_runs(theirs, play_then_kubeadm),
    )
    work, against = "`join` on a stock host, until a pod runs", "the play, then `kubeadm join`"
    return Race(work, against, (0.45, 0.33), *seconds, stages)


def pull(flags: list[str], rounds: int) -> Race:
    names = [f"noise{number}:1" for number in range(8)]
    for name in names:
        registry.push(images.noise(name, 256 << 10))
    references = [f"{network.LAB_ADDRESS}:{SLOW_PORT}/{name}" for name in names]
    ours = [
        nodeready.PROGRAM,
        "fix",
        "--yes",
        "--only=images.present",
        *flags,
        *(f"--image={each}" for each in references),
    ]
    theirs = [
        "sh",
        "-ec",
        'for image; do ctr -n k8s.io images pull "$image"; done',
        "-",
        *references,
    ]

    def cold(argv: list[str]) -> float:
        start_from("ready", at_rest=True)
        seconds = measured(*argv)
        if missing := set(references) - set(
            guest.run("ctr", "-n", "k8s.io", "images", "ls", "-q").split()
        ):
            raise LabError(f"{argv[0]} has not pulled {missing}")
        return seconds

    with slow_registry():
        seconds = in_turn(rounds, lambda: cold(ours), lambda: cold(theirs))
    return Race(
        f"pulling 8 images, {DELAY * 1000:.0f} ms away", "`ctr`, one by one", (0.5, 0.5), *seconds
    )


def scale(flags: list[str], rounds: int) -> Race:
    for size in (1, 10):
        start_from("ready", at_rest=True)
        guest.shell(f"""
            systemctl stop systemd-udevd-kernel.socket systemd-udevd-control.socket systemd-udevd
            seq {25 * size} | sed 's/.*/link add veth&a type veth peer name veth&b/' | ip -batch -
            rules=$(seq {200 * size} | sed 's/.*/-A INPUT -p tcp --dport & -j ACCEPT/')
            printf '%s\\n' '*filter' "$rules" COMMIT | iptables-restore
            mkdir /srv/0; mount -t tmpfs none /srv/0; mount --make-private /srv/0
            for n in $(seq 19); do mkdir /srv/0/$n; mount -t tmpfs none /srv/0/$n; done
            for n in $(seq {5 * size - 1}); do mkdir /srv/$n; mount --rbind /srv/0 /srv/$n; done
        """)
        guest.run(nodeready.PROGRAM, "check", *flags)
        guest.save(f"scale{size}")

    def at(size: int) -> float:
        guest.restore(f"scale{size}")
        guest.run(nodeready.PROGRAM, "check", *flags)
        return measured(nodeready.PROGRAM, "check", *flags)

    seconds = in_turn(rounds, lambda: at(10), lambda: at(1))
    return Race(
        "`check` with 1,000 mounts, 500 links, 2,000 rules", "a tenth of each", (10, 10), *seconds
    )


def play(changes: bool = True) -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        variables = ansible.connection() | {"pause": registry.reference(images.PAUSE)}
        ansible.write(Path(name, "inventory/hosts.json"), {"all": {"hosts": {HOSTNAME: variables}}})
        done = ansible.playbook(Path(name), Path(__file__).with_name("play.yml"))
    if done.returncode != 0 or (ansible.changes(done) > 0) != changes:
        raise LabError(done.stdout + done.stderr)


@contextlib.contextmanager
def slow_registry() -> Iterator[None]:
    """Each request is held back, and so is each connection."""

    def carry(client: socket.socket) -> None:
        time.sleep(DELAY)
        with network.connect(registry.PORT) as server:
            while chunk := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                time.sleep(DELAY if source is client else 0)
                (server if source is client else client).sendall(chunk)

    with https.accepting(SLOW_PORT, carry):
        yield
