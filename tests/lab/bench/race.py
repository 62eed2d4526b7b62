"""Two ways to do one thing, timed in turn."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from lab.commands import note

Timed = Callable[[], float]


@dataclass(frozen=True)
class Race:
    work: str
    against: str
    goal: float
    ours: list[float]
    theirs: list[float]
    # Seconds, for each round.
    stages: dict[str, list[float]] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return statistics.median(self.ours) / statistics.median(self.theirs)

    @property
    def row(self) -> str:
        verdict = "met" if self.ratio <= self.goal else "**missed**"
        cells = [self.work, _spread(self.ours), self.against, _spread(self.theirs)]
        return f"| {' | '.join(cells)} | {self.ratio:.3g} | {self.goal:g} | {verdict} |"

    @property
    def profile(self) -> list[str]:
        return [f"- {stage}: {_spread(seconds)} s" for stage, seconds in self.stages.items()]


HEADING = "| work | s | against | s | ratio | goal | |\n|---|---|---|---|---|---|---|"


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
