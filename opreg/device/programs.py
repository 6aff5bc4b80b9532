"""The programs that a card would compile and cache. Nothing is compiled here: they are only counted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from opreg.errors import OpError

MAX_PROGRAMS = 1 << 16


class ProgramCache:
    """One entry for each program, configuration and set of specs."""

    def __init__(self) -> None:
        self.keys: set[Hashable] = set()
        self.plans: set[Hashable] = set()  # the tokens of plans whose programs are all here
        self.misses_allowed = True

    def add(self, keys: Sequence[Hashable], plan: Hashable) -> None:
        if not self.misses_allowed and not self.keys.issuperset(keys):
            raise OpError(
                "the program cache has no entry for this op with these specs, "
                "and set_program_cache_misses_allowed(False) forbids compiling one"
            )
        if len(self.keys) < MAX_PROGRAMS:
            self.keys.update(keys)
        if len(self.plans) >= MAX_PROGRAMS:
            self.plans.clear()
        self.plans.add(plan)

    def clear(self) -> None:
        self.keys.clear()
        self.plans.clear()
