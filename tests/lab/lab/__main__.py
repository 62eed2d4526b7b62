"""Drives the lab by hand."""

import argparse
import os
import shlex
import sys
from typing import NoReturn

from lab import cluster, demo, disks, guest, network, nodeready, picture, qemu, session, tokens
from lab.commands import LabError, Word


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="scripts/lab", description=__doc__)
    add = root.add_subparsers(dest="command", required=True, metavar="COMMAND").add_parser
    add("prepare", help="fetch and make what the first `up` and `boot` would")
    add("up", help="start the registry and a new control plane")
    boot = add("boot", help="start a stock guest in place of the last, and forget its Node")
    boot.add_argument("suite", nargs="?", default="trixie")
    boot.add_argument("kernel_arguments", nargs="*", default=[])
    add("push", help="build nodeready, or take $NODEREADY_BINARY, and put it on the guest")
    add("join-command", help="print a kubeadm join line with a new token")
    add("ssh", help="run a shell command on the guest, or open a shell")
    add("kubectl", help="run kubectl as the cluster's administrator")
    add("save", help="save the guest's memory and disk").add_argument("name")
    add("restore", help="go back to a saved guest; the cluster does not").add_argument("name")
    add("reboot", help="reboot the guest, and wait for it")
    add("demo", help="tell the story of a stock host, in a lab of its own")
    add("picture", help="make docs/report.svg from a real report, in a lab of its own")
    add("down", help="stop everything, also what a crashed run left")
    return root


def main(words: list[str]) -> None:
    # argparse would take the flags of ssh and kubectl for its own.
    passes_on = words[:1] in (["ssh"], ["kubectl"])
    arguments = parser().parse_args(words[:1] if passes_on else words)
    needs_the_lab = arguments.command not in ("prepare", "up", "down", "demo", "picture")
    if needs_the_lab and not network.exists():
        raise LabError("the lab is down: run `scripts/lab up`")
    on_guest = arguments.command in ("push", "ssh", "save", "restore", "reboot")
    if on_guest and not guest.is_running():
        raise LabError("there is no guest: run `scripts/lab boot`")

    match arguments.command:
        case "ssh":
            _become(guest.ssh_command(*words[1:]))
        case "kubectl":
            _become(cluster.kubectl_command(*words[1:]))
        case "join-command":
            print(shlex.join(tokens.join_command(tokens.issue())))
        case "demo":
            demo.tell()
        case "picture":
            picture.take()
        case _:
            with session.exclusive():
                _change(arguments)


def _change(arguments: argparse.Namespace) -> None:
    match arguments.command:
        case "prepare":
            disks.stock("trixie")
            qemu.version()
        case "up":
            session.up()
        case "boot":
            session.fresh_guest(arguments.suite, *arguments.kernel_arguments)
        case "push":
            nodeready.push()
        case "save":
            guest.save(arguments.name)
        case "restore":
            guest.restore(arguments.name)
        case "reboot":
            guest.reboot()
        case "down":
            session.down()


def _become(argv: list[Word]) -> NoReturn:
    os.execvp(argv[0], tuple(argv))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
