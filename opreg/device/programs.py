"""The programs that a card would compile and cache. Here they are only counted, and hold their tables."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, TypeAlias

from opreg.errors import OpError
from opreg.verdicts import card_warning

if TYPE_CHECKING:
    from opreg.calls import Call
    from opreg.device.allocator import Allocator
    from opreg.device.memory import Memory
    from opreg.device.steps import Schedule
    from opreg.tensor.storage import Storage

MAX_PROGRAMS = 1 << 16
# A step, ready to repeat: its kind, the tensor's place, an allocator, and a size or an address.
Move: TypeAlias = "tuple[type, int, Allocator, int]"


class ProgramCache:
    """One entry for each program, configuration and set of specs."""

    def __init__(self) -> None:
        self.tables: dict[Hashable, list[Storage]] = {}  # of each program
        self.is_enabled = self.misses_allowed = True
        self.clearings = 0
        self.warned: set[Call] = set()  # the calls that a card would have refused
        self.schedules: dict[Hashable, Schedule] = {}  # of the calls so far
        self.moves: dict[Hashable, list[Move] | None] = {}  # of those whose programs are all here

    def check_miss(self, name: str, is_capturing: bool) -> None:
        """Judge the compiling of a program."""
        if self.is_enabled and not self.misses_allowed:
            raise OpError(
                "the program cache has no entry for this op with these specs, "
                "and set_program_cache_misses_allowed(False) forbids compiling one"
            )
        if is_capturing:
            remedy = "make the same call once before it" if self.is_enabled else "the program cache must be enabled"
            card_warning(
                f"{name} is not compiled for these specs, and a card cannot load it in a trace capture: {remedy}"
            )

    def remember(self, key: Hashable, schedule: Schedule) -> None:
        if len(self.schedules) >= MAX_PROGRAMS:
            self.schedules.clear()
            self.moves.clear()
        self.schedules[key] = schedule

    def clear(self, memory: Memory) -> None:
        self.moves.clear()
        self.clearings += 1
        while self.tables:
            for table in self.tables.popitem()[1]:
                memory.free(table)
