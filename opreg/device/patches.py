"""A write to part of a tensor, and the check that it lies inside."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from opreg.errors import ContractError
from opreg.tensor import Dims
from opreg.tensor.storage import every_shard


@attrs.frozen(eq=False)
class Patch:
    """What a kernel returns for an `out` tensor to have `out[index] = values` done, without copying the rest.

    A slice may reach past the tensor, as in NumPy, but not so that the values have no place.
    For several writes to one output, give `Patch` the others as `more`.
    """

    index: Any
    values: ArrayLike
    more: Sequence[Patch] = ()

    def flattened(self) -> list[Patch]:
        return [self, *(patch for each in self.more for patch in each.flattened())]


def is_patch(result: Any) -> bool:
    """Whether a kernel's result is one, on any device."""
    return Patch in map(type, every_shard(result))


def check_patch(patch: Patch, dims: Dims, slot: int) -> None:
    """Refuse a slice that leaves the values no place. NumPy refuses any other index out of range by itself."""
    parts, axis = patch.index if isinstance(patch.index, tuple) else (patch.index,), 0
    for place, part in enumerate(parts):
        if type(part) is slice and 0 <= axis < len(dims) and (fault := _fault(patch, part, dims, axis)):
            text = f"{part.start}:{part.stop}:{part.step}".replace("None", "").removesuffix(":")
            raise ContractError(
                f"the Patch for output {slot} has the slice {text} on axis {axis} of shape {list(dims)}, which {fault}"
            )
        axis = len(dims) - sum(map(_axes, parts[place:])) if part is ... else axis + _axes(part)
    for each in patch.more:
        check_patch(each, dims, slot)


def _axes(part: Any) -> int:
    """How many axes one part of an index takes."""
    if type(part) is int or type(part) is slice:
        return 1
    if part is None or part is ...:
        return 0
    array = np.asarray(part)
    return array.ndim if array.dtype == bool else 1


def _fault(patch: Patch, part: slice, dims: Dims, axis: int) -> str | None:
    start, stop, size = part.start, part.stop, dims[axis]
    if part.step is None and 0 <= (start or 0) <= (size if stop is None else stop) <= size:  # the usual slice
        return None
    step = 1 if part.step is None else operator.index(part.step)
    first, beyond = (0, size) if step > 0 else (size - 1, -1)
    start, stop = _from_start(start, size, first), _from_start(stop, size, beyond)
    if named := range(start, stop, step):
        is_inside = 0 <= named[0] < size and 0 <= named[-1] < size
    else:
        is_inside = min(first, beyond) <= min(start, stop) and max(start, stop) <= max(first, beyond)
    given = np.shape(patch.values)
    if 0 in given:
        return None
    if is_inside:  # one number may fill a range of any length, and so of none
        return "ends before it starts, and so would write nothing" if not named and start != stop and given else None
    room = np.broadcast_to(False, dims)[patch.index].shape
    fits = range(size)[part] and all(have in (1, want) for have, want in zip(given[::-1], room[::-1], strict=False))
    return None if fits else f"reaches outside the tensor: that axis has {size} elements"


def _from_start(end: Any, size: int, default: int) -> int:
    return default if end is None else (number := operator.index(end)) + size * (number < 0)
