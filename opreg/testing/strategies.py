"""Hypothesis strategies for the tensors that break ops: empty, of odd rank, unaligned, and full of edge values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from hypothesis import strategies as st

from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch import host_tensor, upload
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    Array,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    quantize,
)

__all__ = ["arrays", "broadcastable_shapes", "shapes", "specs", "tensors"]

T = TypeVar("T")

_SIZES = (1, 2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65)  # around the edges of faces and tiles
_FLOAT_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0**-126, -(2.0**-126), 3e38, -3e38)


@st.composite
def shapes(draw: st.DrawFn, min_rank: int = 0, max_rank: int = 5, *, empty: bool = True) -> Dims:
    """Small shapes whose last two dimensions lie around the edges of tiles. With `empty`, one may be zero."""
    rank = draw(st.integers(min_rank, max_rank))
    dims = [draw(st.sampled_from(_SIZES) if axis >= rank - 2 else st.integers(1, 3)) for axis in range(rank)]
    if empty and rank and draw(st.integers(0, 7)) == 7:
        dims[draw(st.integers(0, rank - 1))] = 0
    return tuple(dims)


@st.composite
def broadcastable_shapes(draw: st.DrawFn, count: int = 2, max_rank: int = 5, *, empty: bool = True) -> tuple[Dims, ...]:
    """`count` shapes that broadcast together."""
    full = draw(shapes(max_rank=max_rank, empty=empty))
    suffixes = [full[draw(st.integers(0, len(full))) :] for _ in range(count)]
    return tuple(tuple(draw(st.sampled_from([size, 1])) for size in suffix) for suffix in suffixes)


@st.composite
def specs(
    draw: st.DrawFn,
    shape: Sequence[int] | st.SearchStrategy[Dims] | None = None,
    dtype: DataType | Sequence[DataType] = tuple(DataType),
    layout: Layout | Sequence[Layout] = (Layout.TILE, Layout.ROW_MAJOR),
    memory_config: MemoryConfig | Sequence[MemoryConfig] = (DRAM_MEMORY_CONFIG, L1_MEMORY_CONFIG),
) -> TensorSpec:
    """Valid specs. `shape` may be a strategy, and each other argument is one value or several to choose from."""
    shape = shapes() if shape is None else shape
    formats = [
        (each, paged)
        for each in _choices(dtype)
        for paged in _choices(layout)
        if paged is Layout.TILE or not each.is_block_float
    ]
    if not formats:
        raise OpError(f"no tensor has dtype {dtype} and layout {layout}: a block float needs TILE layout")
    dims = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    return TensorSpec(dims, *draw(st.sampled_from(formats)), draw(st.sampled_from(_choices(memory_config))))


@st.composite
def arrays(
    draw: st.DrawFn, spec: TensorSpec, *, low: float | None = None, high: float | None = None, finite: bool = True
) -> Array:
    """Values that a tensor of `spec` holds exactly: ordinary ones, sprinkled with the edges of the dtype.

    They are drawn from `low` to `high`, and then rounded. Unless `finite`, infinities and NaN are edges too.
    """
    dtype, random = spec.dtype, np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    limits = (-3e38, 3e38) if dtype.is_float else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    least, most = limits[0] if low is None else max(low, limits[0]), limits[1] if high is None else min(high, limits[1])
    if least > most:
        raise OpError(f"{dtype.label} has no value from low={low} to high={high}")
    span = 4 if dtype.is_float else 100
    start = max(least, min(-span, most - 2 * span))
    values = random.uniform(start, min(most, start + 2 * span), spec.volume)
    edges = [each for each in (_FLOAT_EDGES if dtype.is_float else (0, 1, -1, 2**24 + 1)) if least <= each <= most]
    edges += [least, most, *([math.inf, -math.inf, math.nan] * (dtype.is_float and not finite))]
    if spec.volume:
        for place, edge in draw(st.lists(st.tuples(st.integers(-1, spec.volume - 1), st.sampled_from(edges)))):
            values[place] = edge
    return quantize(values.reshape(spec.dims), dtype)


@st.composite
def tensors(
    draw: st.DrawFn,
    device: MeshDevice | None = None,
    shape: Sequence[int] | st.SearchStrategy[Dims] | None = None,
    dtype: DataType | Sequence[DataType] = tuple(DataType),
    layout: Layout | Sequence[Layout] = (Layout.TILE, Layout.ROW_MAJOR),
    memory_config: MemoryConfig | Sequence[MemoryConfig] = (DRAM_MEMORY_CONFIG, L1_MEMORY_CONFIG),
    *,
    low: float | None = None,
    high: float | None = None,
    finite: bool = True,
) -> Tensor:
    """Tensors on `device`, or on the host. The other arguments are those of `specs` and `arrays`."""
    spec = draw(specs(shape, dtype, layout, memory_config))
    host = host_tensor(spec, draw(arrays(spec, low=low, high=high, finite=finite)))
    return host if device is None else upload(host, device, spec)


def _choices(given: T | Sequence[T]) -> Sequence[T]:
    return given if isinstance(given, Sequence) else [given]
