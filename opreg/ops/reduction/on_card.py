"""A reduction's values under card arithmetic, from the programs that its steps ran."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.api import Run
from opreg.ops.programs.reductions import Kind, Stage
from opreg.ops.rules import card_elementwise, card_reductions, formulas, vector_unit
from opreg.ops.rules.card_reductions import truncated
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.statistics import Axes
from opreg.tensor import Array, DataType, Held


def stages_of(runs: Sequence[Run]) -> list[Stage]:
    return [run.config for run in runs if type(run.config) is Stage]


def reduce(stages: Sequence[Stage], engine: Engine, x: Held, kind: Kind = "sum", scalar: float = 1.0) -> Array:
    """One stage applies `scalar`, and divides a mean: the first, unless the stages are just rows and then columns."""
    axes = [axis for stage in stages for axis in stage.axes]
    if kind in ("max", "min"):
        sign = 1 if (kind == "max") == (scalar >= 0) else -1
        largest = card_reductions.maximum(engine, x if sign > 0 else np.negative(x), tuple(axes))
        return pack(vector_unit.store(largest * np.float32(sign * scalar), engine.fp32_dest_acc_en), stages[-1].dtype)
    scalar /= math.prod(x.shape[axis] for axis in axes) if kind == "mean" else 1
    scaled = stages[-(axes == [-1, -2])]
    x = x.reshape(1, *x.shape)
    for stage in stages:
        x = pack(_registers(stage, engine, x, scalar if stage is scaled else 1), stage.dtype)
    return np.asarray(x)[0]


def _registers(stage: Stage, engine: Engine, x: Held, scalar: float) -> Array:
    axis = stage.axes[0]
    if stage.kind == "tiles":
        return card_reductions.sum_across(engine, x, axis)
    if len(stage.axes) == 2:
        return card_reductions.sum_tiles(engine, x, truncated(math.sqrt(scalar), stage.source), dtype=stage.source)
    scaler = truncated(scalar, stage.source)
    if axis == -1:
        return card_reductions.sum_rows(engine, x, scaler)
    return card_reductions.sum_columns(engine, np.swapaxes(x, axis, -2), scaler).swapaxes(axis, -2)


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


def product(x: Held, axes: Axes, dtype: DataType) -> Array:
    """Tiles are multiplied one by one in 16-bit registers."""
    values = np.asarray(x)
    for axis in reversed(axes):
        total: Array = np.ones((), np.float32)
        for tiles in np.split(values, values.shape[axis], axis):
            total = Engine().multiply(tiles, total)
        values = total
    return pack(values, dtype)
