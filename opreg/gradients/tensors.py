"""Steps that many gradients take, each in a way that a card allows for any float tensor in tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opreg.graph.nodes import Value
from opreg.launch import device_of
from opreg.tensor import DRAM_MEMORY_CONFIG, DataType, Dims, Layout, Tensor

if TYPE_CHECKING:
    from opreg import ttnn as ttnn
else:
    from opreg.tensor.seam import ttnn


def plain(x: Tensor) -> Tensor:
    """`x` in tiles and not sharded, as every op takes it."""
    x = ttnn.to_memory_config(x, DRAM_MEMORY_CONFIG) if x.is_sharded() else x
    return x if x.layout is Layout.TILE else ttnn.to_layout(x, Layout.TILE)


def in_rows(x: Tensor) -> Tensor:
    return ttnn.to_layout(plain(x) if x.is_sharded() else x, Layout.ROW_MAJOR)


def cast(x: Tensor, dtype: DataType) -> Tensor:
    return x if x.dtype is dtype else ttnn.typecast(plain(x), dtype)


def wide(x: Tensor) -> Tensor:
    """`x` in float32, for a formula whose terms cancel."""
    return cast(x, DataType.FLOAT32)


def working_dtype(dtype: DataType) -> DataType:
    """A block float would lose the small elements of each step's result, and an integer its fractions."""
    return DataType.BFLOAT16 if dtype.is_block_float else dtype if dtype.is_float else DataType.FLOAT32


def workable(x: Tensor, dtype: DataType) -> Tensor:
    """`x` as a rule takes it, in the working form of `dtype`."""
    return cast(plain(x), working_dtype(dtype))


def as_value(x: Tensor, value: Value) -> Tensor:
    """`x` with the dtype, layout and memory config of `value`."""
    x = cast(x, value.dtype)
    x = x if x.layout is value.layout else ttnn.to_layout(plain(x), value.layout)
    return x if x.memory_config() == value.spec.memory_config else ttnn.to_memory_config(x, value.spec.memory_config)


def filled(like: Tensor, dims: Sequence[int], number: float, dtype: DataType | None = None) -> Tensor:
    return ttnn.full(dims, number, dtype or like.dtype, Layout.TILE, device_of([like]))


def filled_as(value: Value, number: int) -> Tensor:
    assert value.device is not None
    return ttnn.full(value.shape, number, value.dtype, Layout.TILE, value.device)


def as_tensor(operand: Tensor | float, like: Tensor) -> Tensor:
    """A number keeps all of float32's bits."""
    return operand if isinstance(operand, Tensor) else filled(like, (), operand, DataType.FLOAT32)


def scaled(x: Tensor, factor: float) -> Tensor:
    """`x * factor`. Beside bfloat16, `ttnn.multiply` would cut the factor to 8 bits."""
    if x.dtype is DataType.FLOAT32 or (math.frexp(factor)[0] * 256).is_integer():
        return x if factor == 1 else x * factor
    return ttnn.mac(x, factor, 0.0)


def shaped(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x if x.spec.dims == tuple(dims) else ttnn.reshape(x, tuple(dims))


def resized(dims: Dims, axis: int, *sizes: int) -> Dims:
    """`dims` with `sizes` in place of the one at `axis`."""
    axis %= len(dims)
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def stretched(x: Tensor, dims: Dims) -> Tensor:
    """`x` broadcast to `dims`."""
    x = shaped(x, x.shape.to_rank(len(dims)))
    if x.spec.dims == dims or not math.prod(dims):
        return x if x.spec.dims == dims else filled(x, dims, 0)
    return ttnn.repeat(x, [want // have for want, have in zip(dims, x.spec.dims, strict=True)])


def summed_to(x: Tensor, dims: Dims) -> Tensor:
    """The gradient of a tensor of shape `dims`, from that of its broadcast or of the same elements in another shape."""
    if x.spec.volume != math.prod(dims):
        sizes = (1,) * len(x.shape) + dims
        axes = [axis for axis in range(-len(x.shape), 0) if x.shape[axis] != sizes[axis]]
        x = ttnn.sum(plain(x), axes, keepdim=True)
    return shaped(x, dims)


def part(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """`x[start:stop:step]` along `axis`."""
    return x[(*[slice(None)] * (axis % len(x.shape)), slice(start, stop, step))]


def placed(x: Tensor, axis: int, start: int, size: int, fill: float = 0) -> Tensor:
    """A tensor of `size` along `axis`, which has as much of `x` as fits from `start` on, and `fill` around that."""
    first, stop = max(start, 0), min(start + x.shape[axis], size)
    if stop <= first or not x.spec.volume:
        return filled(x, resized(x.spec.dims, axis, size), fill)
    x = x if stop - first == x.shape[axis] else part(x, axis, first - start, stop - start)
    before, after = ([filled(x, resized(x.spec.dims, axis, gap), fill)] if gap else [] for gap in (first, size - stop))
    return ttnn.concat([*before, x, *after], axis) if before or after else x


def positions(like: Tensor, dims: Dims, axis: int) -> Tensor:
    """Each index along `axis`, as float32 that broadcasts to `dims`."""
    line = ttnn.arange(0, dims[axis], dtype=DataType.FLOAT32, device=device_of([like]), layout=Layout.TILE)
    return shaped(line, resized((1,) * len(dims), axis, dims[axis]))


def in_corner(x: Tensor, dims: Dims) -> Tensor:
    """`x`, cut or padded with zeros at the end of each dimension."""
    for axis, size in enumerate(dims, -len(dims)):
        x = placed(x, axis, 0, size)
    return x


def spaced(x: Tensor, axis: int, step: int) -> Tensor:
    """`x` with `step - 1` zeros after each element along `axis`, which counts from the front."""
    if step == 1 or not x.spec.volume:
        return x
    dims = resized(x.spec.dims, axis, x.shape[axis] * step)
    copies = shaped(ttnn.repeat_interleave(shaped(x, (1, *x.shape)), step, axis + 1), dims)  # it takes no vector
    return ttnn.where(ttnn.fmod(positions(x, dims, axis), step), 0, copies)
