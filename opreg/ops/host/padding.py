"""Host tensors whose padding has values, and the `Tensor` methods that set and read it.

Only these methods and tensor files ever see padding: a kernel never does.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.launch.buffers import host_tensor, host_values, stored, stored_padding
from opreg.launch.shadows import derived
from opreg.limits import check_fits_host
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreCoord,
    DataType,
    Layout,
    Shape,
    ShardOrientation,
    Spread,
    Tensor,
    TensorSpec,
    Tile,
    Values,
    ceil_div,
    coords_of,
    integers,
    padding_of,
    quantize,
    round_up,
    spread_of,
)
from opreg.tensor.packed import hold, is_packed
from opreg.tensor.paging import cuts
from opreg.tensor.storage import Padding, as_arrays, map_shards, shard

__all__ = ["element_size", "pad_to_tile_shape", "tile_size"]


def _window(start: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(low, low + size) for low, size in zip(start, sizes, strict=True))


def _frozen_copy(array: Array) -> Array:
    array = array.copy()
    array.setflags(write=False)
    return array


def embedded(array: Array, shape: Sequence[int], fill: float = 0, start: Sequence[int] | None = None) -> Array:
    """`array` inside a larger one of `fill`."""
    check_fits_host(math.prod(shape) * array.itemsize)
    whole = np.full(shape, fill, array.dtype)
    sizes = Shape(array.shape).to_rank(len(shape))
    whole[_window(start or [0] * len(shape), sizes)] = array.reshape(sizes)
    return whole


def cropped(whole: Array, spec: TensorSpec) -> Array:
    """A read-only copy of the logical elements of an array of the padded shape."""
    return _frozen_copy(whole[_window([0] * whole.ndim, spec.shape.to_rank(whole.ndim))].reshape(spec.dims))


def quantize_padded(array: Array, spec: TensorSpec, pad_value: float) -> Array:
    """`array` in the padded shape and dtype of `spec`. A block float's padding shares exponents with its elements."""
    exact = quantize(array, DataType.FLOAT32 if spec.dtype.is_float else spec.dtype)
    fill = pad_value if spec.dtype.is_float else quantize(pad_value, spec.dtype).item()
    whole = embedded(exact, spec.padded_shape, fill)
    if spec.tile.transposed and spec.dtype.is_block_float:  # its exponents are shared down columns
        return _frozen_copy(quantize(whole.swapaxes(-1, -2), spec.dtype).swapaxes(-1, -2))
    return quantize(whole, spec.dtype)


def padded_tensor(spec: TensorSpec, whole: Any, spread: Spread | None, fill: float = 0) -> Tensor:
    """A host tensor from values of its padded shape, which were padded with `fill`."""
    logical: Any = None if whole is None else map_shards(lambda array: cropped(array, spec), whole)
    if logical is not None and is_packed(spec.dims, spec.dtype) and not spec.tile.transposed:
        whole, logical = (map_shards(lambda array: hold(array, spec.dtype), each) for each in (whole, logical))
    return host_tensor(spec, logical, spread, Padding(fill, whole, logical))


def padded_values(tensor: Tensor) -> Values:
    """A host tensor's values in its padded shape."""
    values, (fill, whole, logical), spec = stored(tensor), stored_padding(tensor), tensor.spec
    if whole is not None and logical is values and shard(whole, coords_of(tensor)[0]).shape == spec.padded_shape:
        return as_arrays(whole)
    values = as_arrays(values)
    if spec.padded_shape == spec.shape:
        return values
    return map_shards(
        lambda array: quantize_padded(array, spec, fill) if fill else embedded(array, spec.padded_shape), values
    )


def _map_padded(function: Callable[[Array], Array], tensor: Tensor) -> Values | None:
    """`function` of each device's padded values. In no-compute mode there are none."""
    return None if host_values(tensor) is None else map_shards(function, padded_values(tensor))


def check_on_host(method: str, tensor: Tensor) -> None:
    if tensor.device() is not None:
        raise OpError(f"Tensor.{method} needs a host tensor, got one on {tensor.device()}; Tensor.cpu moves it")


def pad(tensor: Tensor, output_shape: Sequence[int], start: Sequence[int], pad_value: float) -> Tensor:
    check_on_host("pad", tensor)
    if tensor.layout is not Layout.ROW_MAJOR:
        return tensor  # TT-NN pads only rows
    shape, start = integers(output_shape, "output_shape"), integers(start, "start")
    have = tensor.padded_shape.to_rank(max(len(shape), len(tensor.padded_shape)))
    fits = len(have) == len(shape) == len(start) and all(map(operator.le, map(operator.add, start, have), shape))
    if not fits or min(start, default=0) < 0:
        raise OpError(f"Tensor.pad: shape {list(have)} from {list(start)} does not fit in {list(shape)}")
    fill = quantize(pad_value, tensor.dtype).item()
    whole = _map_padded(lambda array: embedded(array, shape, fill, start), tensor)
    return padded_tensor(tensor.spec.replace(padded_shape=shape), whole, spread_of(tensor), fill)


def divup(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return ceil_div(a, b)


def roundup(a: int, b: int) -> int:
    """The least multiple of `b` that is not below `a`."""
    return round_up(a, b)


def pad_to_tile_shape(unpadded_shape: Sequence[int]) -> list[int]:
    """A shape with its last two dimensions rounded up to whole tiles."""
    dims = integers(unpadded_shape, "unpadded_shape")
    return [*dims[:-2], *(round_up(size, TILE_SIZE) for size in dims[-2:])]


def pad_to_tile(tensor: Tensor, pad_value: float) -> Tensor:
    shape = pad_to_tile_shape(tensor.padded_shape.to_rank(max(len(tensor.padded_shape), 2)))
    return pad(tensor, shape, [0] * len(shape), pad_value)


def _part(tensor: Tensor, start: Sequence[int], sizes: Sequence[int]) -> Tensor:
    values = _map_padded(lambda array: _frozen_copy(array[_window(start, sizes)]), tensor)
    return host_tensor(tensor.spec.replace(shape=sizes, memory_config=DRAM_MEMORY_CONFIG), values, spread_of(tensor))


def unpad(tensor: Tensor, start: Sequence[int], end: Sequence[int]) -> Tensor:
    check_on_host("unpad", tensor)
    if tensor.layout is not Layout.ROW_MAJOR:
        raise OpError(f"Tensor.unpad needs ROW_MAJOR layout, got {tensor.layout.name}")
    start, end, have = integers(start, "start"), integers(end, "end"), tensor.padded_shape
    ranges = zip(start, end, have, strict=False)
    if not len(start) == len(end) == len(have) or not all(0 <= low <= high <= size for low, high, size in ranges):
        raise OpError(f"Tensor.unpad: {list(start)} up to {list(end)} is not a part of padded shape {list(have)}")
    return _part(tensor, start, list(map(operator.sub, end, start)))


def unpad_from_tile(tensor: Tensor, output_shape: Sequence[int]) -> Tensor:
    shape, rank = Shape(output_shape), len(tensor.padded_shape)
    end = shape.to_rank(rank)
    if pad_to_tile_shape(end) != pad_to_tile_shape(tensor.padded_shape):
        raise OpError(f"Tensor.unpad_from_tile: {list(shape)} does not pad to {list(tensor.padded_shape)}")
    if pad_to_tile_shape(end) != tensor.padded_shape:
        card_limit(f"Tensor.unpad_from_tile needs a tensor padded to whole tiles, got {list(tensor.padded_shape)}")
    return unpad(tensor, [0] * rank, end)


def with_padding_shown(tensor: Tensor) -> Tensor:
    return _part(tensor, [0] * len(tensor.padded_shape), tensor.padded_shape)


def with_layout(tensor: Tensor, layout: Layout) -> Tensor:
    """`Tensor.to(layout)` on the host. Block floats have only tiles, so they stay as they are."""
    if layout is tensor.layout:
        return tensor
    if tensor.dtype.is_block_float:
        if tensor.shape != tensor.padded_shape:
            card_limit(f"Tensor.to: a padded {tensor.dtype.label} tensor cannot lose its tiles, got {tensor.spec}")
        return tensor
    spec = tensor.spec.replace(layout=layout, memory_config=DRAM_MEMORY_CONFIG, tile=tensor.tile)
    if layout is Layout.TILE and stored_padding(tensor).whole is not None:
        spec = spec.replace(padded_shape=tensor.padded_shape)
        if spec.padded_shape == tensor.padded_shape:
            return padded_tensor(spec, padded_values(tensor), spread_of(tensor), padding_of(tensor))
    return derived(host_tensor(spec, host_values(tensor), spread_of(tensor)), lambda values: values, tensor)


def extract_shard(tensor: Tensor, core: CoreCoord | int) -> Tensor:
    shards = tensor.memory_config().shard_spec
    if not tensor.is_sharded() or shards is None:
        raise OpError(f"Tensor.extract_shard needs a device tensor in 2-d shards, got {tensor.spec}")
    row_wise, kind = shards.orientation is ShardOrientation.ROW_MAJOR, tensor.memory_config().memory_layout
    cores = shards.grid.cores(row_wise)
    if core not in (cores if isinstance(core, CoreCoord) else range(len(cores))):
        raise OpError(f"Tensor.extract_shard: {core} is not one of the tensor's {len(cores)} cores")
    number, width = cores.index(core) if isinstance(core, CoreCoord) else core, tensor.padded_shape[-1]
    row, column = divmod(number, cuts(kind, shards.grid, shards.orientation)[1])
    window = _window((row * shards.height, column * shards.width), shards.shape)
    shape, host = (1, 1, *shards.shape), tensor.cpu()
    values = map_shards(
        lambda array: _frozen_copy(embedded(array.reshape(-1, width)[window], shape)), padded_values(host)
    )
    return host_tensor(tensor.spec.replace(shape=shape, memory_config=DRAM_MEMORY_CONFIG), values, spread_of(host))


def element_size(dtype: DataType) -> int:
    """Bytes per element."""
    if dtype.is_block_float:
        raise OpError(f"{dtype.label} has no element size, because 16 elements share an exponent")
    return dtype.bits // 8


def tile_size(dtype: DataType) -> int:
    """Bytes per 32×32 tile."""
    return Tile().get_tile_size(dtype)
