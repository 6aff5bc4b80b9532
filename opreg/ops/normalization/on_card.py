"""The norms' values under card arithmetic: how each of the card's programs finds its means and variances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import Run
from opreg.ops.normalization.group_programs import GroupCut
from opreg.ops.normalization.layer_programs import RowCut
from opreg.ops.normalization.statistics import Form
from opreg.ops.programs import reduced_values
from opreg.ops.rules import formulas
from opreg.ops.rules.card_elementwise import binary, unary
from opreg.ops.rules.card_norms import Normalizer, pieces, tiles_of
from opreg.ops.rules.card_reductions import pool_rows, sum_rows, sum_tiles, truncated
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import Engine, engine_of, pack
from opreg.ops.rules.mapping import Activation
from opreg.tensor import TILE_SIZE, Array, DataType, Held, quantize, round_up

_BFLOAT16 = DataType.BFLOAT16
_REDUCING = Engine(MathFidelity.HiFi3, fp32_dest_acc_en=True)  # the default of `ttnn.mean`
_SQUARE = Activation.of(np.square)


def normalizer(
    config: DeviceComputeKernelConfig | None, program_config: object = None, float32: bool = False
) -> Normalizer:
    """By default a norm has float32 registers, or else approximates its root."""
    engine = engine_of(config, fp32_dest_acc_en=float32, math_approx_mode=not float32)
    legacy = (getattr(program_config, name, False) for name in ("legacy_rsqrt", "legacy_reduction"))
    return Normalizer(engine, engine.dtype, *legacy)


def cut_of(runs: Sequence[Run]) -> Any:
    """How the norm's program, which is the last, divides its work."""
    return runs[-1].config


def rows_of(width: int, *parameters: Held | None) -> list[Array | None]:
    return [None if each is None else np.asarray(each).ravel()[:width] for each in parameters]


def _nearest(number: float, dtype: DataType = _BFLOAT16) -> Array:
    """A constant that the host rounds. Those that a kernel prepares for itself are `truncated`."""
    return quantize(np.full(1, number, np.float32), dtype)


def _pooled(core: Normalizer, x: Array, scaler: Any = 1, onto: Any = 0) -> Array:
    """The legacy reduction cuts its sums to bfloat16 after every tile. The other keeps them, but so cuts its terms."""
    if core.legacy_reduction:
        return pool_rows(core.engine, x, scaler, onto, _BFLOAT16)
    return pool_rows(core.engine, truncated(x), truncated(scaler), onto)


def _gathered(core: Normalizer, partials: Array, scaler: Any) -> Array:
    """The sum of figures that other cores have sent, each in a tile of its own."""
    return core.written(_pooled(core, pieces(partials[..., None]).reshape(*partials.shape[:-1], -1), scaler))


def _divided(core: Normalizer, total: Array, count: int) -> Array:
    return core.written(core.stored(total * np.float32(1 / count)))


def _row_mean(core: Normalizer, x: Array) -> Array:
    """In 16-bit registers the sum is a matmul by ones, as in TT-NN 0.80. Release 0.71 pools there too."""
    ones = np.ones((x.shape[-1], 1), np.float32)
    return _divided(core, _pooled(core, x) if core.engine.fp32_dest_acc_en else core.engine.product(x, ones), len(ones))


def _sharded_mean(core: Normalizer, cut: RowCut, x: Array) -> Array:
    """Each core takes its own mean. Later lines of cores add theirs up, and the first line averages them all."""
    core = core._replace(legacy_reduction=False)
    own, shared = (_nearest(each) for each in (1 / cut.width, cut.width / x.shape[-1]))
    means = core.written(sum_rows(core.engine, pieces(x, cut.width), own))[..., 0]
    if means.shape[-1] > cut.line:
        sums = _gathered(core, pieces(means[..., cut.line :], cut.line), 1)
        means = np.concatenate([means[..., : cut.line], sums[..., 0]], -1)
    return _gathered(core, means, shared)


def _welford(core: Normalizer, x: Array) -> tuple[Array, Array]:
    """The vector unit keeps a running mean and variance in its float32 lanes, so that only their store loses much."""
    x = core.engine.unpack(x)
    return core.stored(x.mean(-1, np.float64, keepdims=True)), core.stored(x.var(-1, np.float64, keepdims=True))


def _merged(core: Normalizer, means: Array, variances: Array, counts: list[int]) -> tuple[Array, Array]:
    """The mean and variance of rows from those of their parts, by Chan's rule, with every step stored."""
    kept, mean, squares, seen = core.stored, np.zeros(1, np.float32), np.zeros(1, np.float32), 0
    for place, count in enumerate(counts):
        part, variance = (core.engine.unpack(each[..., place, None]) for each in (means, variances))
        share = count / (seen + count)
        squares = kept(squares + kept(kept(kept(part - mean) ** 2) * (seen * share)))
        squares = kept(squares + kept(variance * count))
        mean, seen = kept(kept(mean * (1 - share)) + kept(part * share)), seen + count
    return core.written(mean), _divided(core, squares, seen)


def standardize_rows(
    core: Normalizer, cut: RowCut, x: Array, residual: Held | None, epsilon: float
) -> tuple[Array, Array]:
    """The rows of `x + residual` less their means, if the norm centres them, and their factors."""
    engine, width = core.engine, x.shape[-1]
    if cut.streams and not cut.welford:  # the sum with the residual is never kept, and the vector unit squares
        if cut.centres:
            total = _pooled(core, x)
            total = total if residual is None else _pooled(core, np.asarray(residual), onto=total)
            x = engine.subtract(x, _divided(core, total, width))
        x = engine.unpack(x) if residual is None else engine.add(residual, truncated(x))
        variance = _divided(core, _pooled(core, core.written(core.stored(x * x))), width)
        return core.written(x), core.factor(variance, epsilon)
    x = core.plus(x, residual)
    if cut.welford and cut.centres:
        parts = np.split(x, range(cut.width, width, cut.width), -1) if cut.width else [x]
        mean, variance = np.concatenate([_welford(core, part) for part in parts], -1)
        if cut.width:
            mean, variance = _merged(core, mean, variance, [part.shape[-1] for part in parts])
        return core.minus(x, mean), core._replace(legacy_rsqrt=False).factor(variance, epsilon)
    if not cut.width:
        x, _, variance = core.moments(x, partial(_row_mean, core), cut.centres)
        return x, core.factor(variance, epsilon)
    x, _, variance = core.moments(x, partial(_sharded_mean, core, cut), cut.centres)
    return x, core.factor(truncated(variance), epsilon)  # the reduction leaves the matrix unit reading bfloat16


def summarize(core: Normalizer, form: Form, cut: RowCut | None, x: Array) -> Array:
    """The first half of a norm of rows that devices share."""
    if form is Form.WELFORD:
        figures = list(_welford(core, x))
    else:
        terms = (core.times(x, x) if "square" in figure else x for figure in form.value)
        total = partial(_sharded_mean, core, cut) if cut else partial(sum_rows, core.engine)
        figures = list(map(total, terms))
    return pieces(np.stack(figures, -2)).reshape(*x.shape[:-1], -1)


def standardize_part(core: Normalizer, form: Form, x: Array, stats: Array, epsilon: float) -> tuple[Array, Array]:
    """The second half, as far as `standardize_rows` goes. A variance that comes of a difference may be negative."""
    firsts, count, width = stats[..., : x.shape[-2], ::TILE_SIZE], len(form.value), x.shape[-1]
    figures, devices = [firsts[..., place::count] for place in range(count)], firsts.shape[-1] // count
    if form is Form.WELFORD:
        mean, variance = _merged(core, figures[0], figures[1], [width] * devices)
        return core.minus(x, mean), core._replace(legacy_rsqrt=True).factor(variance, epsilon)
    if form is Form.SQUARES:
        squares = pieces(figures[0][..., None]).reshape(*x.shape[:-1], -1)
        return x, core.factor(core.written(sum_rows(core.engine, squares, truncated(1 / (devices * width)))), epsilon)
    scaler = truncated(1 / (devices * width)) if form is Form.SUMS else _nearest(1 / devices)
    means = [_gathered(core, each, scaler) for each in figures]
    if form is Form.MEAN_SQUARE:
        return x, core.factor(means[0], epsilon)
    mean, square = means[::-1] if form is Form.SUMS else means
    return core.minus(x, mean), core.factor(core.minus(square, core.times(mean, mean)), epsilon)


def _group_mean(core: Normalizer, cut: GroupCut, x: Array, squares: bool = False) -> Array:
    """The mean of each group of `[images, pixels, groups, channels]`, or of its squares.

    A core sums whole tiles, with the other groups masked. Its scaler is applied twice, and so is a root, cut short.
    """
    engine, (images, pixels, groups, size) = core.engine, x.shape
    x = core.times(x, x) if squares and cut.block else x
    starts = np.arange(groups) * size % cut.width % TILE_SIZE
    masked = np.zeros((images, groups, pixels, round_up(starts.max() + size, TILE_SIZE)), np.float32)
    for group, start in enumerate(starts):
        masked[:, group, :, start : start + size] = x[:, :, group]
    height = min(cut.height, pixels)
    parts = pieces(masked.reshape(images, groups, -1), height * masked.shape[-1]).reshape(
        images, groups, -1, height, masked.shape[-1]
    )
    own, shared = (truncated(count**-0.5) for count in (height * size, pixels / height))
    if cut.block:
        blocks = np.split(parts, range(cut.block, height, cut.block), -2)
        sums = np.stack([sum_tiles(engine, block, own) for block in blocks], 2)
    else:  # a shard's tiles are first added up in the registers, element by element
        total: Any = 0
        for tile in np.moveaxis(tiles_of(parts), -3, 0):
            total = engine.multiply(tile, tile if squares else 1, total)
        sums = sum_tiles(engine, core.written(total), own)
    sums = core.written(sums).reshape(images, groups, -1, 1)
    if cut.block or height < pixels:  # they are sent in slots of 8 elements, which fill one face after another
        faces = pieces(pieces(sums, 8).reshape(images, groups, -1), TILE_SIZE**2).reshape(images, groups, -1, 2, 16, 16)
        sums = core.written(sum_tiles(engine, faces.swapaxes(-2, -3).reshape(images, groups, -1, TILE_SIZE), shared))
    return sums.reshape(images, 1, groups, 1)


def _group_welford(core: Normalizer, cut: GroupCut, x: Array) -> tuple[Array, Array]:
    """Each row of a core's tiles has its own lane. Lanes are merged, and then cores, and each result is cut short."""
    height = math.gcd(cut.height, x.shape[1])
    lanes = x.reshape(len(x), x.shape[1] // height, -1, math.gcd(height, TILE_SIZE), *x.shape[2:])
    mean, variance = (core.written(core.stored(moment(lanes, (2, 5), np.float64))) for moment in (np.mean, np.var))
    for axis in (2, 1):
        mean, variance = truncated(mean.mean(axis)), truncated(variance.mean(axis) + mean.var(axis))
    return mean[:, None, :, None], variance[:, None, :, None]


def standardize_groups(core: Normalizer, cut: GroupCut, x: Array, epsilon: float) -> tuple[Array, Array]:
    """Groups of `[images, pixels, groups, channels]` less their means, and their factors."""
    if cut.welford:
        mean, variance = _group_welford(core, cut, x)
        return core.minus(x, mean), core.times(np.ones(1, np.float32), core.factor(variance, epsilon))

    def masked(x: Array) -> Array:
        """A mask is a product by 1, which loses bits at the lowest fidelity."""
        return core.times(x, 1) if core.engine.fidelity is MathFidelity.LoFi else x

    centred = masked(core.minus(x if cut.block else masked(x), _group_mean(core, cut, masked(x))))
    return centred, core.factor(_group_mean(core, cut, centred, squares=True), epsilon)


def batch_moments(
    runs: Sequence[Run], config: DeviceComputeKernelConfig | None, x: Array, dtype: DataType
) -> tuple[Array, Array]:
    """Each channel's mean and variance, by separate ops. The variance is the mean square less the squared mean."""
    stages, engine = reduced_values.stages_of(runs), engine_of(config, *_REDUCING)
    *of_images, of_batch = stages[: len(stages) // 2]
    mean, square = (
        reduced_values.reduce([of_batch], engine, reduced_values.reduce(of_images, engine, terms, "mean"), "mean")
        for terms in (x, unary(_SQUARE, x, dtype))
    )
    return mean, binary("subtract", square, dtype, unary(_SQUARE, mean, dtype), dtype)


def standardize_images(runs: Sequence[Run], x: Array, dtype: DataType) -> Array:
    """Each image less its mean, over its deviation, by separate ops."""
    stages = reduced_values.stages_of(runs)
    mean_of = partial(reduced_values.reduce, stages[: len(stages) // 2], _REDUCING, kind="mean")
    centred = pack(Engine().subtract(x, mean_of(x)), dtype)
    spread = unary(Activation.of(formulas.sqrt), mean_of(unary(_SQUARE, centred, dtype)), dtype)
    return binary("multiply", centred, dtype, unary(Activation.of(formulas.reciprocal), spread, dtype), dtype)


def batch_norm(
    core: Normalizer, x: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None, epsilon: float
) -> Array:
    """With float32 registers the vector unit does it all, whatever the fidelity. The result is left in them."""
    if not core.engine.fp32_dest_acc_en:
        return core.scaled(core.engine.subtract(x, mean), core.factor(variance, epsilon), weight, bias)
    result: Array = (x - mean) * core.rsqrt(variance + _nearest(epsilon, core.dtype))
    for step, operand in ((np.multiply, weight), (np.add, bias)):
        result = result if operand is None else step(core.written(result), operand)
    return result


def moved(core: Normalizer, old: Array, new: Array, momentum: float) -> Array:
    """A running statistic, after a step towards the batch's."""
    rate = _nearest(momentum, core.dtype)
    if core.engine.fp32_dest_acc_en:
        return core.written(core.written(1 - rate) * old) + core.written(rate * new)
    return core.engine.add(core.times(rate, new), core.times(core.minus(np.ones(1, np.float32), rate), old))
