"""Variances and products under card arithmetic. Sums and extremes are in `programs.reduced_values`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from opreg.ops.programs.reduced_values import reduce
from opreg.ops.programs.reductions import Stage
from opreg.ops.rules import card_elementwise, formulas, vector_unit
from opreg.ops.rules.card_reductions import truncated
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.statistics import Axes
from opreg.tensor import TILE_SIZE, Array, DataType, Held, ceil_div


def spread(
    engine: Engine, x: Held, dtype: DataType, axes: Axes, scalar: float, correction: bool, is_root: bool
) -> Array:
    """The vector unit keeps Welford's running sums in float32, so only what enters and leaves it loses much."""
    wide, is_rows = engine.fp32_dest_acc_en, axes == (x.ndim - 1,)
    x = engine.unpack(x) if scalar == 1 else engine.multiply(x, truncated(scalar))
    if scalar != 1 and is_rows:  # they are transposed on their way back from L1
        x = engine.unpack(pack(x, dtype))
    variance = vector_unit.store(np.var(x, axes, np.float64, ddof=correction, keepdims=True), wide)
    variance = variance if len(axes) == 1 and not is_rows else engine.unpack(variance)
    return pack(vector_unit.sqrt(variance, wide, engine.math_approx_mode) if is_root else variance, dtype)


def older_spread(
    stages: Sequence[Stage], engine: Engine, x: Held, scalar: float, correction: bool, is_centred: bool, is_root: bool
) -> Array:
    """The mean square about the mean, or else the mean square less the square of the mean, which can cancel."""
    stages, dtype = stages[: len(stages) // 2], stages[0].source
    count = math.prod(x.shape[axis] for stage in stages for axis in stage.axes)

    def mean(values: Held) -> Array:
        return reduce(stages, engine, values, "mean")

    def square(values: Held) -> Array:
        return card_elementwise.unary(Activation.of(np.square), values, dtype)

    if is_centred:
        variance = mean(square(pack(Engine().subtract(x, mean(x)), dtype)))
    else:
        variance = np.abs(card_elementwise.binary("subtract", mean(square(x)), dtype, square(mean(x)), dtype))
    variance = pack(variance * (scalar**2 * count / (count - correction)), dtype)
    return card_elementwise.unary(Activation.of(formulas.sqrt), variance, dtype) if is_root else variance


def product(x: Array, axes: Axes | None) -> Array:
    """Tiles are multiplied one by one in 16-bit registers. With no `axes`, the host multiplies within the last."""
    if axes is None:
        *batch, height, width = (1, 1, *x.shape)
        down, across = ceil_div(height, TILE_SIZE), ceil_div(width, TILE_SIZE)
        tiles = resized(x, (*batch, down * TILE_SIZE, across * TILE_SIZE), 1).reshape(-1, TILE_SIZE, across, TILE_SIZE)
        return np.asarray(product(tiles.swapaxes(1, 2).reshape(-1, TILE_SIZE**2), (0,)).prod())
    for axis in reversed(axes):
        x = functools.reduce(lambda total, tiles: Engine().multiply(tiles, total), np.split(x, x.shape[axis], axis))
    return x
