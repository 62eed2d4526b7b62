"""`join` on a terminal, with nothing on its command line."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from lab import cluster, guest, nodeready, observe, tokens

pytestmark = pytest.mark.usefixtures("debian13")


class Terminal:
    def __init__(self, ssh: subprocess.Popen[bytes]) -> None:
        self.ssh, self.screen, self.read_up_to = ssh, "", 0

    def answer(self, question: str, keys: str = "") -> None:
        assert self.ssh.stdin
        assert self.ssh.stdout
        while question not in self.screen[self.read_up_to :]:
            assert select.select([self.ssh.stdout], [], [], 180)[0], f"no `{question}`"
            more = os.read(self.ssh.stdout.fileno(), 1 << 16).decode(errors="replace")
            assert more, f"it ended before `{question}`"
            self.screen += more
        self.read_up_to = self.screen.index(question, self.read_up_to) + len(question)
        os.write(self.ssh.stdin.fileno(), keys.encode())


@contextmanager
def terminal(command: str) -> Iterator[Terminal]:
    *ssh, host, line = guest.ssh_command(
        f"stty sane cols 80; export TERM=xterm NO_COLOR=1; {command}"
    )
    pipes = subprocess.PIPE
    with subprocess.Popen([*ssh, "-tt", host, line], stdin=pipes, stdout=pipes) as process:
        opened = Terminal(process)
        try:
            yield opened
        finally:
            print(opened.screen)
            process.kill()


def test_pasted_command_of_two_lines_is_not_echoed_and_no_means_no() -> None:
    token, before = tokens.issue(), observe.files()
    words = tokens.join_command(token)

    with terminal(f"{nodeready.PROGRAM} join") as asked:
        asked.answer("(not shown): ", f"sudo {' '.join(words[:5])} \\\r\t{' '.join(words[5:])}\r")
        asked.answer("(q)uit [y]: ", "a\r")
        asked.answer("Go ahead?", "n\r")
        asked.answer("Nothing was changed")

    assert f"join https://{cluster.SERVER}" in " ".join(asked.screen.split())
    assert token.secret not in asked.screen
    assert observe.differences(before, observe.files()) == []


@pytest.mark.extended
def test_each_missing_thing_is_asked_for_and_ctrl_c_leaves_the_echo_on() -> None:
    token = tokens.issue()

    with terminal(
        f"{nodeready.PROGRAM} join --dry-run; {nodeready.PROGRAM} join; stty -a"
    ) as asked:
        asked.answer("address (not shown): ", f"{cluster.SERVER}\r")
        asked.answer("The token (not shown): ", f"{token}\r")
        asked.answer("sha256:HEX: ", f"{cluster.pin()}\r")
        asked.answer("The plan")
        asked.answer("address (not shown): ", "\x03")
        asked.answer("nothing was changed")
        asked.answer(" echo ")

    assert token.secret not in asked.screen
