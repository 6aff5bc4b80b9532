"""The programs that a card would compile and cache. Nothing is compiled here: they are only counted."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from opreg.errors import OpError
from opreg.tensor.storage import Storage

MAX_PROGRAMS = 1 << 16
_spec_of = operator.attrgetter("spec")


class ProgramCache:
    """One entry for each op and set of specs."""

    def __init__(self) -> None:
        self.keys: set[tuple[object, ...]] = set()
        self.misses_allowed = True

    def note(self, name: str, sources: Sequence[Storage], targets: Sequence[Storage]) -> None:
        key = name, *map(_spec_of, sources), targets[0].spec if targets else None
        if key in self.keys:
            return
        if not self.misses_allowed:
            raise OpError(
                "the program cache has no entry for this op with these specs, "
                "and set_program_cache_misses_allowed(False) forbids compiling one"
            )
        if len(self.keys) < MAX_PROGRAMS:
            self.keys.add(key)
