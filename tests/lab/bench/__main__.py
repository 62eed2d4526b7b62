"""Prints a table, and writes the same as JSON with every sample."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from bench import race, works
from lab import nodeready, session
from lab.commands import note

WORKS = {
    work.__name__: work
    for work in (
        works.check,
        works.fix,
        works.join_ready,
        works.join_stock,
        works.pull,
        works.scale,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKS, help="repeats")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, required=True, metavar="FILE")
    given = parser.parse_args()
    nodeready.binary()
    races = []
    with session.running():
        flags = works.set_up()
        for name in given.only or WORKS:
            note(f"measuring {name}")
            races.append(WORKS[name](flags, given.rounds))
        footprint = works.footprint(flags)
    samples = [asdict(each) | {"ratio": each.ratio} for each in races]
    given.json.write_text(json.dumps({"races": samples, "footprint": footprint}, indent=2))
    print(race.HEADING, *(each.row for each in races), "", sep="\n")
    print(*(line for each in races for line in each.profile), "", sep="\n")
    print(*(f"- {what}: {amount:.3g}" for what, amount in footprint.items()), sep="\n")


main()
