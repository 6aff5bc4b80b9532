"""The values of the card's two kinds of softmax program. Each takes `held` tiles of a line at a time."""

from __future__ import annotations

import functools

import numpy as np

from opreg.calls import thread
from opreg.ops.rules import formulas, vector_unit
from opreg.ops.rules.card_reductions import maximum, sum_columns, sum_in_l1, sum_rows, truncated
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import Engine, engine_of, pack
from opreg.ops.rules.mapping import Activation
from opreg.tensor import TILE_SIZE, Array, DataType, Held


def engine_for(config: DeviceComputeKernelConfig | None, dtype: DataType) -> Engine:
    """With no config a softmax approximates, and has float32 registers only for a float32 input."""
    wide = dtype is DataType.FLOAT32
    return engine_of(config, MathFidelity.HiFi3 if wide else MathFidelity.HiFi4, wide, math_approx_mode=True)


def of_rows(
    engine: Engine, x: Held, dtype: DataType, stable: bool, held: int, scale: float = 1.0, mask: Held | None = None
) -> Array:
    """The program for attention's scores. Only here does `math_approx_mode` choose the rough exponential."""
    wide, width = engine.fp32_dest_acc_en, held * TILE_SIZE
    if mask is not None:
        x = engine.add(engine.multiply(x, truncated(scale)), mask)
    elif not stable:
        x = engine.unpack(x)
    scores = engine.subtract(x, maximum(engine, x)) if stable else np.asarray(x)
    powers = pack(vector_unit.exp(scores, wide, engine.math_approx_mode), engine.dtype)
    parts = (sum_rows(engine, powers[..., start : start + width]) for start in range(0, x.shape[-1], width))
    sums = functools.reduce(lambda total, part: vector_unit.store(engine.unpack(total) + part, wide), parts)
    return pack(engine.multiply(powers, _reciprocal(engine, sums)), dtype)


def along(engine: Engine, x: Held, axis: int, dtype: DataType, held: int, sign: int = 1, log: bool = False) -> Array:
    """The program for any `axis`, counted from the end. It writes out each step, in `dtype` unless it has float32."""
    wide = engine.fp32_dest_acc_en
    work = engine.dtype if wide else dtype
    largest = pack(maximum(engine, x, axis), work)
    shifted = sign * engine.unpack(pack(engine.subtract(x, largest), work))
    sums = powers = pack(vector_unit.exp(shifted, wide), work)
    if axis < -2 or held * TILE_SIZE < x.shape[axis]:
        sums = sum_in_l1(engine, powers, axis, work)
    if axis >= -2:
        sums = (sum_rows if axis == -1 else sum_columns)(engine, sums)
    if log:
        return pack(engine.subtract(shifted, pack(engine.apply(Activation.of(formulas.log), sums), work)), dtype)
    return pack(engine.multiply(powers, pack(_reciprocal(engine, sums), work)), dtype)


def _reciprocal(engine: Engine, sums: Array) -> Array:
    thread.softmax_approx_mode = engine.math_approx_mode
    return vector_unit.reciprocal(sums, engine.fp32_dest_acc_en, engine.math_approx_mode, legacy=True)
