"""What a rule is given, and the changes of shape and type that rules share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg import ttir
from opreg.device import MeshDevice
from opreg.graph.stablehlo.program import BOOLEAN, Block, Element, Op
from opreg.ops.rules import shapes
from opreg.tensor import DataType, Layout, Tensor, TensorSpec

Rule = Callable[..., Tensor | Sequence[Tensor]]  # of a `Site`, and a tensor for each operand
Combine = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
_ON_BOOLEANS = {"add": "maximum", "or": "maximum", "multiply": "minimum", "and": "minimum"}


class Site(NamedTuple):
    """One StableHLO op, the device that its constants go on, and the way to trace one of its regions."""

    op: Op
    device: MeshDevice
    trace: Callable[[Block, Sequence[Tensor]], list[Tensor]]

    @property
    def element(self) -> Element:
        """That of the first result, as is `spec`."""
        return self.op.results[0].kind.element

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.op.results[0].kind.dims, self.element.dtype, Layout.TILE)

    @property
    def is_boolean(self) -> bool:
        return self.element is BOOLEAN

    def __call__(self, attribute: str, default: Any = None) -> Any:
        return self.op.attributes.get(attribute, default)

    def constant(self, values: Any, dtype: DataType | None = None, dims: Sequence[int] | None = None) -> Tensor:
        """A tensor like the first result, unless told otherwise. `values` are broadcast on the device."""
        dtype, dims = dtype or self.spec.dtype, self.spec.dims if dims is None else dims
        values = np.asarray(values).astype(dtype.numpy, copy=False)
        if values.size == 1 or 0 in dims:
            return ttir.constant(np.broadcast_to(values.flat[0] if values.size else 0, dims), dtype, self.device)
        return stretched(ttir.constant(values, dtype, self.device), dims)

    def indices(self, values: Any) -> Tensor:
        return self.constant(values, DataType.INT32, np.shape(values))

    def apply(self, region: int, *tensors: Tensor) -> list[Tensor]:
        """A region is a function of scalars. This applies it to all the elements of `tensors` at once."""
        dims = shapes.broadcast(*(each.spec.dims for each in tensors))
        return [stretched(each, dims) for each in self.trace(self.op.regions[region], tensors)]

    def combine(self, region: int = 0) -> Combine:
        return lambda these, those: self.apply(region, *these, *those)

    def combiner(self, region: int = 0) -> str | None:
        """The name of the one op that a region applies to its two arguments, if that is all that it does."""
        block = self.op.regions[region]
        if len(block.arguments) != 2:
            return None
        name, _, operands = block.formula("ab").partition("(")
        if operands not in ("a, b)", "b, a)") or (name, operands) == ("subtract", "b, a)"):
            return None
        return _ON_BOOLEANS.get(name, name) if block.arguments[0].kind.element is BOOLEAN else name


def cast(x: Tensor, dtype: DataType) -> Tensor:
    return x if x.dtype is dtype else ttir.typecast(x, dtype)


def wrapped(x: Tensor, element: Element) -> Tensor:
    """`x` as a graph holds `element`. A narrow integer keeps only its own bits."""
    x, spare = cast(x, element.dtype), 32 - element.bits
    if not element.is_narrow:
        return x
    if element.is_unsigned:
        return ttir.bitwise_and(x, 2**element.bits - 1)
    return ttir.bitwise_right_shift(ttir.bitwise_left_shift(x, spare), spare)


def choose(condition: Tensor, a: Tensor, b: Tensor | float) -> Tensor:
    return ttir.where(cast(condition, a.dtype), a, b)


def all_of(conditions: Iterable[Tensor]) -> Tensor:
    return functools.reduce(ttir.minimum, conditions)


def permuted(x: Tensor, order: Iterable[int]) -> Tensor:
    order = list(order)
    return x if order == sorted(order) else ttir.permute(x, order)


def unpermuted(x: Tensor, order: Sequence[int]) -> Tensor:
    return permuted(x, sorted(range(len(order)), key=order.__getitem__))


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in each for each in taken)]


def reshaped(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x if x.spec.dims == tuple(dims) else ttir.reshape(x, dims)


def stretched(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x if x.spec.dims == tuple(dims) else ttir.broadcast_to(x, dims)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    parts = [part for part in parts if part.shape[axis]]
    return parts[0] if len(parts) == 1 else ttir.concat(parts, axis)


def sliced(x: Tensor, parts: dict[int, slice]) -> Tensor:
    """`x`, cut along each axis that `parts` names."""
    ranges = [range(size)[parts.get(axis, slice(None))] for axis, size in enumerate(x.shape)]
    if tuple(map(len, ranges)) == x.spec.dims:
        return x
    steps = [each.step if len(each) > 1 else 1 for each in ranges]
    ends = [each[-1] + 1 if each else each.start for each in ranges]
    return ttir.slice(x, [each.start for each in ranges], ends, steps)
