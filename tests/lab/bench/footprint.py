"""The memory that `check` takes, and the programs that it starts, on each kind of host."""

import re
from pathlib import PurePath

from bench import works
from lab import guest, nodeready, session

# The sum of the peaks of a process and its children. The kernel's own figure is only the largest.
PEAK = """
import glob, os, re, subprocess, sys
child, peaks = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL), {}
def look(pid):
    try:
        status = open(f"/proc/{pid}/status").read()
        if pid == child.pid or "Name:\\tnodeready" not in status:
            peaks.update((pid, int(own)) for own in re.findall(r"VmHWM:\\s*(\\d+)", status))
        for file in glob.glob(f"/proc/{pid}/task/*/children"):
            for own in open(file).read().split():
                look(int(own))
    except OSError:
        pass
while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
    look(child.pid)
print(max(sum(peaks.values()), ended[2].ru_maxrss) / 1024)
"""
HEADING = "| `check` on | peak MiB, with its children | programs started |\n|---|---|---|"


def row(host: str, flags: list[str]) -> str:
    command = [nodeready.PROGRAM, "check", *flags]
    peak = max(works.measured(*command, by=PEAK) for _ in range(3))
    guest.attempt("strace", "-fz", "--trace=execve", "--output=/run/execs", *command)
    _, *started = re.findall(r'execve\("([^"]+)"', guest.run("cat", "/run/execs"))
    names = sorted(PurePath(program).name for program in started)
    return f"| {host} | {peak:.0f} | {', '.join(names) or 'none'} |"


def rows(flags: list[str]) -> list[str]:
    works.start_from("ready", at_rest=True)
    found = [row("a host that `fix` has made ready", flags)]
    works.become_a_member(flags)
    found.append(row("a member with a pod", []))
    works.start_from("stock", at_rest=True)
    found.append(row("a stock host, whose kubelet and kubeadm were copied there", flags))
    session.make_bare()
    return [*found, row("a bare host", flags)]
