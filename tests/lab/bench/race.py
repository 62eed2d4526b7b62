"""Two ways to do one thing, timed in turn."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from lab.commands import note

Timed = Callable[[], float]


@dataclass(frozen=True)
class Race:
    work: str
    against: str
    # The ratio to reach, and the goal beyond it.
    limits: tuple[float, float]
    ours: list[float]
    theirs: list[float]
    # Seconds, for each round.
    stages: dict[str, list[float]] = field(default_factory=dict)

    @property
    def ratios(self) -> list[float]:
        """Of each round, whose two sides ran one right after the other."""
        return sorted(ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def interval(self) -> tuple[float, float]:
        """Holds the true median with 90% confidence, by the sign test, from five rounds."""
        ratios, rounds, outside = self.ratios, len(self.ours), 0
        while sum(math.comb(rounds, below) for below in range(outside + 2)) / 2**rounds <= 0.05:
            outside += 1
        return ratios[outside], ratios[-1 - outside]

    def verdict(self, limit: float) -> str:
        least, most = self.interval
        word = "met" if most <= limit else "**missed**" if least > limit else "within the spread"
        return f"{limit:g}: {word}"

    @property
    def row(self) -> str:
        ratio = "{:.3g} ({:.3g} to {:.3g})".format(self.ratio, *self.interval)
        seconds = [f"{statistics.median(side):.3g}" for side in (self.ours, self.theirs)]
        cells = [self.work, seconds[0], self.against, seconds[1], ratio]
        return f"| {' | '.join([*cells, *map(self.verdict, self.limits)])} |"

    @property
    def profile(self) -> list[str]:
        return [f"- {stage}: {_spread(seconds)} s" for stage, seconds in self.stages.items()]


HEADING = "| work | s | against | s | ratio | to reach | goal |\n|---|---|---|---|---|---|---|"


def in_turn(rounds: int, ours: Timed, theirs: Timed) -> tuple[list[float], list[float]]:
    """Each goes first in every other round."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            seconds[side].append((ours, theirs)[side]())
        note(f"round {number + 1}: {seconds[0][-1]:.2f} s against {seconds[1][-1]:.2f} s")
    return seconds


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3g} ({min(seconds):.3g} to {max(seconds):.3g})"


def timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
