"""What the stages of a core did with one circular buffer, and which of it a card would get wrong."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from opreg.calls import frame_outside


def stage_line() -> str:
    """The file and line that the running stage is at."""
    frame = frame_outside(sys._getframe(1))
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def counted(count: int) -> str:
    return f"{count} tile{'s' * (count != 1)}"


class Traffic:
    """Stages take turns here. On a card they run at once, and each keeps its own place in the buffer."""

    def __init__(self) -> None:
        self.stage = ""  # the one that is running
        self._producers: dict[str, str] = {}  # each stage, with the line of its first push
        self._consumers: dict[str, str] = {}  # and of its first wait or release
        self._pushed = self._awaited = self._released = 0  # each counts from the first tile ever pushed
        self._early_release = ""
        self.offered = 0  # tiles, whether or not there was room for them

    @property
    def constants(self) -> int:
        """How many tiles have been awaited, if none has been released."""
        return 0 if self._released else self._awaited

    def unreleased(self) -> str:
        return (
            f"is filled for each unit of work by {_listed(self._producers)}, and never released by "
            f"{_listed(self._consumers)}; a core with a second unit would use the tiles of the first again"
        )

    def note_push(self, count: int) -> None:
        self._note(self._producers)
        self._pushed += count

    def note_wait(self, count: int) -> None:
        self._note(self._consumers)
        self._awaited = max(self._awaited, self._released + count)

    def note_release(self, count: int) -> None:
        self._note(self._consumers)
        if count > (awaited := self._awaited - self._released) and not self._early_release:
            self._early_release = (
                f"has {counted(count)} released by {self.stage} ({stage_line()}) after a wait for {awaited}"
            )
        self._released += count
        self._awaited = max(self._awaited, self._released)

    def _note(self, stages: dict[str, str]) -> None:
        if self.stage not in stages:
            stages[self.stage] = stage_line()

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """Each kind of mistake, with its description, once the stages are done.

        A buffer that is only ever waited on holds constants, such as a scale. Those may stay, and have two readers.
        """
        producers, consumers = _listed(self._producers), _listed(self._consumers)
        if len(self._producers) > 1:
            yield "producers", f"has {len(self._producers)} producers, {producers}; only one stage may push to a buffer"
        if len(self._consumers) > 1 and self._released:
            yield (
                "consumers",
                f"has {len(self._consumers)} consumers, {consumers}; only one stage may take from a buffer",
            )
        if self._early_release:
            yield "early release", f"{self._early_release}; await front() for every tile before its release"
        if (left := self._pushed - self._released) and (self._released or self._awaited < self._pushed):
            counts = f"{producers} pushed {self._pushed}, and {consumers or 'its consumer'} released {self._released}"
            yield "left", f"has {counted(left)} left over at the end: {counts}; a push is extra or a release missing"


def _listed(stages: dict[str, str]) -> str:
    return " and ".join(f"{stage} ({line})" for stage, line in stages.items())
