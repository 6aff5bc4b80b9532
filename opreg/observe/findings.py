"""What `--accuracy` has found, and how it is printed."""

from __future__ import annotations

import linecache
import os
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from opreg.observe.distances import Distance, distance
from opreg.tensor import Array

MAX_POINTS = 1000  # of the built-up error; past that, neighbours are merged
MAX_PRINTED = 8
_UNREPEATED = "a kernel fails on shadows, or may draw or keep state. If it does not, register its op pure=True."
Site = tuple[str, int]  # a file and a line


class Place(NamedTuple):
    op: str
    sites: tuple[Site, ...]  # the line that calls it, and then that line's callers


class Finding(NamedTuple):
    """The call that added the most error, of those from one place."""

    place: Place
    number: int  # among the calls from there
    step: int  # among all results
    own: Distance
    built: Distance
    parts: tuple[float, float, float]  # of `own`: the inputs' formats, the arithmetic and the output's format
    advice: str


class Ledger:
    """The findings of one run or test. Its size does not grow with the number of calls."""

    def __init__(self) -> None:
        self.worst: dict[Place, Finding] = {}
        self.calls = Counter[Place]()
        self.alike: dict[Hashable, tuple[int, float, float]] = {}  # launches, and their last and highest built-up error
        self.restarts: dict[Place | None, None] = {}  # where a shadow could not be carried on
        self.refusals = 0  # tensors whose shadows there was no room for
        self._last: tuple[Place, tuple[Array, Array]] | None = None
        self.steps, self.steps_per_point = 0, 1
        self.points: list[float] = []

    def count(self, place: Place) -> int:
        self.calls[place] += 1
        return self.calls[place]

    def passed(self, place: Place, built: float, sample: tuple[Array, Array]) -> None:
        if self.steps % self.steps_per_point:
            self.points[-1] = max(self.points[-1], built)
        else:
            if len(self.points) == MAX_POINTS:
                self.points = list(map(max, self.points[::2], self.points[1::2]))
                self.steps_per_point *= 2
            self.points.append(built)
        self.steps, self._last = self.steps + 1, (place, sample)

    @property
    def last(self) -> tuple[Place, Distance] | None:
        return self._last and (self._last[0], distance(*self._last[1]))

    def ranked(self) -> list[Finding]:
        """Worst first. A pass that another line repeats gives the same figures again, and those are left out."""
        distinct: dict[Hashable, Finding] = {}
        for each in self.worst.copy().values():
            distinct.setdefault((each.place.op, each.place.sites[0], each.own, each.built), each)
        return sorted(distinct.values(), key=lambda each: -each.own.error)

    def via(self, finding: Finding) -> str:
        """Which of a line's calls it is."""
        place, count = finding.place, self.calls[finding.place]
        callers = [f"from {short(site)}" for site in place.sites[1:]]
        return ", ".join([f"call {finding.number} of {count}"] * (count > 1) + callers)

    def entry(self, finding: Finding) -> str:
        (op, (site, *_)), (inputs, arithmetic, output) = finding.place, map(percent, finding.parts)
        lines = [
            f"{short(site)} {op}: {linecache.getline(*site).strip()}",
            self.via(finding),
            f"adds {_both(finding.own)}: inputs' formats {inputs}, arithmetic {arithmetic}, output's format {output}",
            f"built up {_both(finding.built)}",
            finding.advice and f"try {finding.advice}",
        ]
        return "\n    ".join(filter(None, lines))

    def outcome(self) -> list[str]:
        last = self.last
        return [f"The last result, of {short(last[0].sites[0])}, is off by {_both(last[1])}."] if last else []

    def caveats(self) -> list[str]:
        restarts = ", ".join(dict.fromkeys(short(each.sites[0]) for each in list(self.restarts) if each))
        notes = [
            restarts and f"The shadow starts again at {restarts}: {_UNREPEATED}",
            self.refusals and f"Memory was short for {self.refusals:,} shadows, so some rounding is not counted.",
        ]
        return [each for each in notes if isinstance(each, str) and each]

    def summary(self) -> str:
        return "\n".join([listing(map(self.entry, self.ranked())), *self.outcome(), *self.caveats()])


def listing(entries: Iterable[str]) -> str:
    """The first few of some entries, which are in order."""
    numbered = [f"{rank:2}. {entry}" for rank, entry in zip(range(1, MAX_PRINTED + 1), entries, strict=False)]
    title = "the lines that add the most error, against a float32 shadow" if numbered else "no result was measured"
    return "\n".join([f"opreg: accuracy: {title}", *numbered])


def short(site: Site) -> str:
    return f"{os.path.basename(site[0])}:{site[1]}"


def percent(error: float) -> str:
    return "inf (an overflow or NaN)" if error == float("inf") else f"{error:.2%}"


def _both(distance: Distance) -> str:
    return f"{percent(distance.error)} (correlation {distance.correlation:.6f})"
