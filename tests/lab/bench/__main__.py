"""Prints a table, and writes the same as JSON with every sample."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from bench import footprint, large, race, works
from lab import nodeready, session
from lab.commands import note

WORKS = {
    work.__name__: work
    for work in (
        works.check,
        works.check_member,
        works.fix,
        works.join_ready,
        works.join_stock,
        works.pull,
        works.scale,
        large.diagnose,
        large.snapshot_hosts,
        large.snapshot_routes,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=[*WORKS, "footprint"], help="repeats")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, required=True, metavar="FILE")
    given = parser.parse_args()
    nodeready.binary()
    races = []
    with session.running():
        flags = works.set_up()
        chosen = given.only or [*WORKS, "footprint"]
        for name in filter(WORKS.__contains__, chosen):
            note(f"measuring {name}")
            races.append(WORKS[name](flags, given.rounds))
            note(races[-1].row)
        hosts = footprint.rows(flags) if "footprint" in chosen else []
    samples = [asdict(each) | {"ratio": each.ratio} for each in races]
    given.json.write_text(json.dumps({"races": samples, "footprint": hosts}, indent=2))
    print(race.HEADING, *(each.row for each in races), "", sep="\n")
    print(*(line for each in races for line in each.profile), "", sep="\n")
    print(footprint.HEADING, *hosts, "", sep="\n")
    print(f"The binary has {nodeready.binary().stat().st_size / (1 << 20):.1f} MiB.")


main()
