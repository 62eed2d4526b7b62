"""nodeready, in the guest."""

import functools
import json
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema

from lab import cluster, guest
from lab.cache import REPOSITORY
from lab.commands import LabError, wait_for
from lab.tokens import Token

PROGRAM = "/usr/local/bin/nodeready"
BUILD = REPOSITORY / "scripts/build"
SCHEMA = json.loads((REPOSITORY / "docs/schemas/report.schema.json").read_text())


@dataclass(frozen=True)
class Report:
    """One run's exit status and output."""

    code: int
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)

    @property
    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.stdout)
        return document

    @property
    def changed(self) -> bool:
        changed: bool = self.document["changed"]
        return changed

    @property
    def findings(self) -> dict[str, dict[str, Any]]:
        return {finding["id"]: finding for finding in self.document["findings"]}

    @property
    def faults(self) -> dict[str, str | None]:
        """Each check that warns or fails, with its cause."""
        faulty = (each for each in self.findings.values() if each["status"] in ("warn", "fail"))
        return {each["id"]: each["caused_by"] for each in faulty}

    def status(self, check: str) -> str:
        status: str = self.findings[check]["status"]
        return status


@functools.cache
def binary(with_failpoints: bool = False) -> Path:
    if chosen := os.environ.get(
        "NODEREADY_FAILPOINTS_BINARY" if with_failpoints else "NODEREADY_BINARY"
    ):
        return Path(chosen)
    built = subprocess.run(
        [str(BUILD), *["--failpoints"] * with_failpoints], stdout=subprocess.PIPE, text=True
    )
    if built.returncode != 0:
        raise LabError(f"{BUILD} failed")
    return Path(built.stdout.strip())


def push(with_failpoints: bool = False) -> None:
    guest.write(PROGRAM, binary(with_failpoints).read_bytes(), mode="755")


def run(command: str, *words: str, under: Sequence[str] = (), timeout: float = 900) -> Report:
    """Runs a command with `--format json`, and prints what a failed scenario needs to show."""
    argv = [*under, PROGRAM, command, "--format", "json", *words]
    done = guest.attempt(*argv, timeout=timeout)
    report = Report(done.returncode, done.stdout, done.stderr)
    print(f"$ {shlex.join(argv)}\n{report.stderr}{_gist(report)}exit {report.code}\n")
    if command in ("check", "fix", "join", "init", "upgrade", "maintain") and report.stdout:
        jsonschema.validate(report.document, SCHEMA)
    return report


def programs_of_check(*words: str) -> set[str]:
    """The names of the programs that `check` starts, by its own trace."""
    trace = guest.attempt(PROGRAM, "check", "-vv", *words).stderr
    assert " ms  read " in trace, trace
    return {Path(program).name for program in re.findall(r" ms  run (\S+)", trace)}


def resumed() -> dict[str, Any]:
    """How the run that carried on has ended."""

    def ending() -> dict[str, Any] | None:
        runs = json.loads(guest.run(PROGRAM, "history", "--format=json"))["runs"]
        return next((run["resumed"] for run in runs if run["resumed"]), None)

    return wait_for("the resumed run to end", ending, timeout=600, every=5)


def assert_no_resume_is_left(*secrets: str) -> None:
    places = ["/etc", "/var/lib/nodeready", "/usr/local", "/run", "/tmp"]
    wait_for("the clean-up", lambda: not guest.run("find", *places[:3], "-name", "*resume*"), 60)
    for secret in secrets:
        assert guest.attempt("grep", "-rlFs", "--devices=skip", secret, *places).stdout == ""


def allocatable(*words: str) -> dict[str, int]:
    resources = run("capacity", *words).document["resources"]
    return {name: resource["allocatable"] for name, resource in resources.items()}


def unlisted(gone: set[str], plan: dict[str, Any]) -> set[str]:
    """Those that a plan of `leave` does not name, itself or by a folder above it."""
    lines = plan["losses"] + [step for step in plan["changes"] if step.startswith("remove ")]
    listed = re.findall(r" (/[^\s,)]+)", " ".join(lines))
    return {path for path in gone if not any(Path(path).is_relative_to(each) for each in listed)}


def cluster_flags(token: Token) -> list[str]:
    """The flags that name the lab's cluster. Puts the token's file on the guest."""
    file = "/run/join-token"
    guest.write(file, f"{token}\n", mode="600")
    return ["--server", cluster.SERVER, "--ca-cert-hash", cluster.pin(), "--token-file", file]


def _gist(report: Report) -> str:
    try:
        findings = report.findings.values()
    except (ValueError, KeyError):
        return report.stdout
    notable = [each for each in findings if each["status"] not in ("pass", "skip")]
    lines = [f"{each['status']:8}{each['id']}: {each['summary']}\n" for each in notable]
    endings = {key: report.document.get(key) for key in ("unfinished", "error", "operation")}
    return "".join(lines + [f"{key}: {text}\n" for key, text in endings.items() if text])
