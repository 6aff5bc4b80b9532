"""The values of `reductions.reduce` under card arithmetic, from the programs that it ran."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.api import Run
from opreg.ops.programs.reductions import Kind, Stage
from opreg.ops.rules import card_reductions, vector_unit
from opreg.ops.rules.card_reductions import truncated
from opreg.ops.rules.engine import Engine, pack
from opreg.tensor import Array, Held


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
    return np.asarray(x).squeeze(0)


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
