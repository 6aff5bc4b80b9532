"""Cores of a chip's grid, and sets of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import attrs

from opreg.errors import OpError
from opreg.tensor.serial import Serializable
from opreg.tensor.shape import integers
from opreg.trees import register_leaf


@attrs.frozen(init=False, eq=False)
class CoreCoord(Serializable):
    """One core, or the size of a grid. It equals the pair `(x, y)`."""

    x: int
    y: int

    def __init__(self, x: int | Iterable[int], y: int | None = None) -> None:
        self.__attrs_init__(*integers(x if y is None else (x, y), "a core"))  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter((self.x, self.y))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, CoreCoord):
            return self.x == other.x and self.y == other.y
        return (self.x, self.y) == other if isinstance(other, tuple) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.x, self.y))

    def __str__(self) -> str:
        return f"{self.x}-{self.y}"


def as_core(core: CoreCoord | Iterable[int]) -> CoreCoord:
    """TT-NN takes an `(x, y)` pair wherever it takes a core."""
    return core if isinstance(core, CoreCoord) else CoreCoord(core)


@attrs.frozen(kw_only=True)
class CoreGrid:
    """A rectangle of cores that starts at the origin."""

    x: int
    y: int

    @property
    def num_cores(self) -> int:
        return self.x * self.y

    def __str__(self) -> str:
        return f"ttnn.{self!r}"


@attrs.frozen
class CoreRange(Serializable):
    """A rectangle of cores, both corners included."""

    start: CoreCoord = attrs.field(converter=as_core)
    end: CoreCoord = attrs.field(converter=as_core)

    def __attrs_post_init__(self) -> None:
        if not (0 <= self.start.x <= self.end.x and 0 <= self.start.y <= self.end.y):
            raise OpError(f"a core range must start at or before its end, got {tuple(self.start)} to {tuple(self.end)}")

    def __str__(self) -> str:
        return f"[{self.start} - {self.end}]"

    def grid_size(self) -> CoreCoord:
        return CoreCoord(self.end.x - self.start.x + 1, self.end.y - self.start.y + 1)

    def cores(self, row_wise: bool = True) -> list[CoreCoord]:
        xs, ys = range(self.start.x, self.end.x + 1), range(self.start.y, self.end.y + 1)
        return [CoreCoord(x, y) for y in ys for x in xs] if row_wise else [CoreCoord(x, y) for x in xs for y in ys]

    def contains(self, other: CoreCoord | CoreRange | CoreRangeSet) -> bool:
        return CoreRangeSet([self]).contains(other)

    def without(self, hole: CoreRange) -> list[CoreRange]:
        """What is left of, right of, above and below `hole`."""
        (left, top), (right, bottom) = self.start, self.end
        x0, y0 = max(left, hole.start.x), max(top, hole.start.y)
        x1, y1 = min(right, hole.end.x), min(bottom, hole.end.y)
        if x0 > x1 or y0 > y1:
            return [self]
        boxes = (
            (left, top, x0 - 1, bottom),
            (x1 + 1, top, right, bottom),
            (x0, top, x1, y0 - 1),
            (x0, y1 + 1, x1, bottom),
        )
        return [CoreRange(box[:2], box[2:]) for box in boxes if box[0] <= box[2] and box[1] <= box[3]]


def _ordered(ranges: Iterable[CoreRange]) -> tuple[CoreRange, ...]:
    if isinstance(ranges, set | frozenset):
        return tuple(sorted(ranges, key=lambda each: (each.start.x, each.start.y)))
    return tuple(ranges)


@register_leaf
@attrs.frozen(cache_hash=True)
class CoreRangeSet(Serializable):
    """Rectangles of cores that do not overlap."""

    core_ranges: tuple[CoreRange, ...] = attrs.field(converter=_ordered)

    def __attrs_post_init__(self) -> None:
        if len(set(self.cores())) != self.num_cores():
            raise OpError(f"the ranges of a CoreRangeSet must not overlap, got {self}")

    def __str__(self) -> str:
        return f"{{{', '.join(map(str, self.core_ranges))}}}"

    def plain(self) -> Any:
        return self.core_ranges

    @classmethod
    def from_plain(cls, data: Any) -> Self:
        return cls(map(CoreRange.from_plain, data))

    def ranges(self) -> list[CoreRange]:
        return list(self.core_ranges)

    def cores(self, row_wise: bool = True) -> list[CoreCoord]:
        return [core for each in self.core_ranges for core in each.cores(row_wise)]

    def num_cores(self) -> int:
        return sum(x * y for x, y in map(CoreRange.grid_size, self.core_ranges))

    def size(self) -> int:
        return len(self.core_ranges)

    def empty(self) -> bool:
        return not self.core_ranges

    def bounding_box(self) -> CoreRange:
        if self.empty():
            raise OpError("an empty CoreRangeSet has no bounding box")
        xs, ys = zip(*(corner for each in self.core_ranges for corner in (each.start, each.end)), strict=True)
        return CoreRange(CoreCoord(min(xs), min(ys)), CoreCoord(max(xs), max(ys)))

    def contains(self, other: CoreCoord | CoreRange | CoreRangeSet) -> bool:
        return set(self.cores()).issuperset(
            other.cores() if isinstance(other, CoreRange | CoreRangeSet) else [as_core(other)]
        )

    def intersects(self, other: CoreRangeSet) -> bool:
        return any(mine.without(theirs) != [mine] for mine in self.core_ranges for theirs in other.core_ranges)

    def merge(self, other: CoreRangeSet) -> CoreRangeSet:
        """The cores of both sets, as the longest runs in each row, stacked where they line up."""
        cores = {(core.x, core.y) for core in (*self.cores(), *other.cores())}
        tops: dict[tuple[int, int, int], int] = {}  # by a rectangle's left, right and bottom
        for left, y in sorted(core for core in cores if (core[0] - 1, core[1]) not in cores):
            right = next(x for x in itertools.count(left) if (x + 1, y) not in cores)
            tops[left, right, y] = tops.pop((left, right, y - 1), y)
        return CoreRangeSet({CoreRange((left, top), (right, bottom)) for (left, right, bottom), top in tops.items()})

    def subtract(self, other: CoreRangeSet) -> CoreRangeSet:
        """The cores of this set that are not in `other`."""
        left = self.ranges()
        for hole in other.core_ranges:
            left = [piece for each in left for piece in each.without(hole)]
        return CoreRangeSet(left)


def rectangle(x: int, y: int) -> CoreRangeSet:
    """The cores of a grid that is `x` wide and `y` high, from the origin."""
    return CoreRangeSet([CoreRange(CoreCoord(0, 0), CoreCoord(x - 1, y - 1))])
