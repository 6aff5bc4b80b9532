"""The card's sums and maxima within tiles. Each keeps the reduced dimensions, and leaves its result in the registers.

A sum is a matrix product with a tile of some `scaler`, so it rounds at every 16 terms. `onto` is what the registers
held before. Kernels cut most scalers to bfloat16, with `truncated`.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import ArrayLike

from opreg.ops.rules.compute_config import MathFidelity
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.shapes import resized
from opreg.tensor import TILE_SIZE, Array, DataType, Held, ceil_div

_FACE = TILE_SIZE // 2


def truncated(x: ArrayLike, dtype: DataType = DataType.BFLOAT16) -> Array:
    """`x` cut to what the matrix unit reads beside operands of `dtype`."""
    return Engine(fp32_dest_acc_en=dtype is DataType.FLOAT32).unpack(x)


def sum_rows(engine: Engine, x: Held, scaler: ArrayLike = 1, onto: ArrayLike = 0) -> Array:
    """The sum of each row as most kernels take it: a matmul by a column, at full fidelity whatever the config says."""
    column = np.full((x.shape[-1], 1), scaler, np.float32)
    return engine._replace(fidelity=MathFidelity.HiFi4).product(x, column, onto=onto)


def sum_columns(engine: Engine, x: Held, scaler: ArrayLike = 1, onto: ArrayLike = 0) -> Array:
    """The sum of each column. `x` is the right operand, of which a low fidelity reads only 5 bits."""
    return engine.product(np.full((1, x.shape[-2]), scaler, np.float32), x, onto=onto, run=_FACE)


def pool_rows(
    engine: Engine, x: Held, scaler: ArrayLike = 1, onto: ArrayLike = 0, dtype: DataType | None = None
) -> Array:
    """The sum of each row as `reduce_tile` takes it: that of a column of the transposed tiles.

    After each tile the sums are turned back, and so cut to `dtype`. With none, they keep all their bits.
    """
    columns = np.asarray(x, np.float32).reshape(-1, x.shape[-1]).T
    sums = np.full((*x.shape[:-1], 1), onto, np.float32).reshape(1, -1)
    if dtype is None or not engine.fp32_dest_acc_en:
        return sum_columns(engine, columns, scaler, sums).reshape(*x.shape[:-1], 1)
    for start in range(0, len(columns), TILE_SIZE):
        sums = truncated(sum_columns(engine, columns[start : start + TILE_SIZE], scaler, sums), dtype)
    return sums.reshape(*x.shape[:-1], 1)


def sum_tiles(
    engine: Engine, x: Held, scaler: ArrayLike = 1, onto: ArrayLike = 0, dtype: DataType = DataType.BFLOAT16
) -> Array:
    """The sum of each matrix of `dtype`: each tile's faces are summed to one row, and then that. Both steps scale."""
    batch, (down, across) = x.shape[:-2], (ceil_div(size, TILE_SIZE) for size in x.shape[-2:])
    tiles = resized(np.asarray(x, np.float32), (*batch, down * TILE_SIZE, across * TILE_SIZE))
    faces = tiles.reshape(-1, down, 2, _FACE, across, 2, _FACE).transpose(2, 5, 3, 0, 1, 4, 6)
    rows = truncated(sum_columns(engine, faces.reshape(4 * _FACE, -1), scaler), dtype)
    return pool_rows(engine, rows.reshape(*batch, 1, -1), scaler, onto)


def sum_across(engine: Engine, x: Held, axis: int) -> Array:
    """The sum of whole tiles along an outer `axis`. Each in turn is added to the registers."""
    values = np.asarray(x)
    first, *others = np.split(values, values.shape[axis], axis)
    return functools.reduce(lambda sums, tiles: engine.add(tiles, 0, sums), others, engine.unpack(first))


def sum_in_l1(engine: Engine, x: Held, axis: int, dtype: DataType) -> Array:
    """The sum of the tiles along `axis`, which is written out after each, and so has 11 bits at most."""
    dims, size = list(x.shape), 1 if axis < -2 else TILE_SIZE
    count = ceil_div(dims[axis], size)
    dims[axis] = count * size
    tiles = np.split(resized(np.asarray(x), tuple(dims)), count, axis)
    return engine.unpack(functools.reduce(lambda total, tile: pack(engine.add(total, tile), dtype), tiles))


def running(step: np.ufunc, x: Held, axis: int, reverse: bool) -> Array:
    """Running sums or products, which the vector unit keeps in float32."""
    order = (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))
    return step.accumulate(np.atleast_1d(x)[order], axis, np.float32)[order]


def maximum(engine: Engine, x: Held, axis: int | tuple[int, ...] = -1) -> Array:
    """The largest of the values that the matrix unit reads."""
    return engine.unpack(np.max(x, axis, keepdims=True))
