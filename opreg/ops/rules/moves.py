"""Moving the elements of packed tensors without widening them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from opreg.api import Plan
from opreg.calls import thread
from opreg.device import Kernel
from opreg.tensor import Array, DataType, Dims, Held, Packed, TensorSpec
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.packed import BLOCK, STRIP, bfloat16_codes, is_packed, new, widened

P = TypeVar("P", bound=Plan[Any])


def on_codes(plan: P, *sources: TensorSpec | None) -> P:
    """Have a kernel that only moves the elements of its first inputs, or adds zeros, move their bits as bfloat16s.

    Those hold every value of a block float too. Small tensors are left to the kernel as they are.
    """
    given = [each for each in sources if each is not None]
    specs = [*given, *([plan.specs] if isinstance(plan.specs, TensorSpec) else filter(None, plan.specs))]
    is_large = any(is_packed(each.dims, each.dtype) for each in specs)
    if not (is_large and all(each.dtype in NARROW_FLOATS and each.dims for each in specs)):
        return plan
    move, count = cast(Kernel, plan.kernel), len(sources)

    def kernel(*inputs: Any) -> Any:
        if thread.is_ideal:
            return move(*map(widened, inputs))
        codes = (None if each is None else bfloat16_codes(each) for each in inputs[:count])
        results = move(*codes, *map(widened, inputs[count:]))
        return list(map(_as_values, results)) if isinstance(results, tuple | list) else _as_values(results)

    return attrs.evolve(plan, kernel=kernel, packed=True)


def _as_values(codes: Array | None) -> Packed | None:
    return None if codes is None else Packed(codes, DataType.BFLOAT16, codes.shape[-1])


def joined(parts: Sequence[Held], axis: int, dims: Dims, dtype: DataType) -> Held:
    """`np.concatenate`, for a result of `dims` and `dtype`. `axis` counts from the first."""
    if (math.prod(dims) <= STRIP and Packed not in map(type, parts)) or not is_packed(dims, dtype):
        return np.concatenate(parts, axis)
    cuts_blocks = axis == len(dims) - 1 and any(part.shape[-1] % BLOCK for part in parts[:-1])
    result, start = new(dims, DataType.BFLOAT16 if cuts_blocks else dtype), 0
    for part in parts:
        cast(Packed, result).write(_along(axis, start, start + part.shape[axis]), part)
        start += part.shape[axis]
    return result


def share(values: Held, axis: int, place: int, count: int) -> Held:
    """One of `count` equal parts."""
    size = values.shape[axis] // count
    return apart(values[_along(axis % values.ndim, place * size, (place + 1) * size)])


def apart(part: Held) -> Held:
    """A part of some values that does not keep the rest alive. A tensor sees to that for packed ones."""
    return part if type(part) is Packed else part.copy()


def _along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))
