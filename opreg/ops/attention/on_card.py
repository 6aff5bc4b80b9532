"""Attention under card arithmetic. The card meets the keys a chunk at a time, and keeps bfloat16 sums between chunks.

Scores stay unscaled until their exp, which is always the rough one. `exp_approx_mode` only chooses the exp by which the
sums so far shrink when a row's maximum rises.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg.calls import thread
from opreg.device import Kernel
from opreg.ops.attention.chunks import Cut
from opreg.ops.attention.dealing import on_each_device
from opreg.ops.attention.scores import Attention, Inputs, Options
from opreg.ops.rules import card_elementwise, vector_unit
from opreg.ops.rules.card_reductions import pool_rows
from opreg.ops.rules.engine import ONE_BLOCK, Blocks, Engine, pack
from opreg.tensor import TILE_SIZE, Array, DataType, quantize, round_up
from opreg.tensor.packed import widened

_narrow = functools.partial(pack, dtype=DataType.BFLOAT16)
_PARABOLA = 0.9998487929, 1.0150876010, 0.5062836706  # for e ** x within ln(2) / 2 of zero
_QUARTIC = 1.0000001511, 0.9999622812, 0.4999836570, 0.1679215798, 0.0419594399


class Sums(NamedTuple):
    """What is known of each query after some of the keys."""

    top: Array  # the largest score
    total: Array  # of the weights, which are relative to `top`
    mixed: Array  # the values times their weights

    @classmethod
    def empty(cls, rows: tuple[int, ...], totals: int, values: int) -> Sums:
        starts = (1, -np.inf), (totals, 0), (values, 0)
        return cls._make(np.full((*rows, width), start, np.float32) for width, start in starts)

    def at(self, index: Any) -> Sums:
        return Sums(*(each[index] for each in self))

    def put(self, index: Any, new: Sums) -> None:
        for each, part in zip(self, new, strict=True):
            each[index] = part


@attrs.frozen
class _Program:
    """The steps that prefill and decoding share."""

    attention: Attention
    options: Options
    cut: Cut

    @functools.cached_property
    def engine(self) -> Engine:
        config = self.options.compute_kernel_config
        return self.attention.arithmetic.engine._replace(math_approx_mode=not config or bool(config.math_approx_mode))

    @property
    def size(self) -> int:
        """Of a chunk of keys, in whole tiles even if `--lenient` let another through."""
        return round_up(self.cut.keys, TILE_SIZE)

    def __call__(self, of: Inputs) -> Array:
        raise NotImplementedError

    def card_kernel(self, kernel: Kernel, per_device: bool = False) -> Kernel:
        """An op's `kernel`, which takes an `Attention` first, with this program to do the work."""
        kernel = functools.partial(kernel, self.attention._replace(program=self))
        kernel = on_each_device(kernel).function if per_device else kernel
        return lambda runs, *operands: kernel(*operands)

    def times(self, a: Array, b: Array) -> Array:
        return _narrow(self.engine.multiply(a, b))

    def plus(self, a: Array, b: Array) -> Array:
        return _narrow(self.engine.add(a, b))

    def product(self, a: Array, b: Array, blocks: Blocks = ONE_BLOCK) -> Array:
        """Neighbouring heads of `a` share one of `b`."""
        sums = self.engine.product(a.reshape(*b.shape[:2], -1, a.shape[3]), b, blocks)
        return _narrow(sums).reshape(*a.shape[:3], b.shape[3])

    def weights(self, scores: Array, top: Array) -> Array:
        below = self.engine.subtract(scores, top)
        return _narrow(vector_unit.exp(below, self.engine.fp32_dest_acc_en, True, self.attention.scale))

    def shrinkage(self, top: Array, higher: Array) -> Array:
        """The factor that makes weights relative to a `higher` score."""
        config, wide = self.options.program_config, self.engine.fp32_dest_acc_en
        exp = vector_unit.exp if not config or config.exp_approx_mode in (None, True) else _polynomial_exp
        return _narrow(exp(self.engine.subtract(top, higher), wide, scale=self.attention.scale))

    def inverse(self, total: Array) -> Array:
        engine = self.engine
        thread.softmax_approx_mode = engine.math_approx_mode
        return _narrow(vector_unit.reciprocal(total, engine.fp32_dest_acc_en, engine.math_approx_mode, legacy=True))

    def chunk(self, of: Inputs, users: Array, starts: Array, rows: slice, top: Array) -> tuple[Array, Array, Array]:
        """The new maximum, the weights and the values, for `rows` of some users and a chunk of keys of each."""
        q, spans = widened(of.q[users, :, rows]), of.spans[users % len(of.spans), None, rows]
        tokens = starts[:, None] + np.arange(min(self.size, round_up((spans.max((1, 2, 3)) - starts).max(), TILE_SIZE)))
        held = tokens.clip(0, max(of.spans.max() - 1, 0))
        homes, places = of.pages[users[:, None], held // of.k.shape[2]][:, None], held[:, None] % of.k.shape[2]
        groups = math.lcm(of.k.shape[1], of.v.shape[1])
        k, v = (widened(x[homes, np.arange(groups)[:, None] * x.shape[1] // groups, places]) for x in (of.k, of.v))
        scores = self.product(q, k.mT)
        if (mask := of.mask).size:
            asked = mask[:, : q.shape[1], rows if mask.shape[2] > 1 else slice(None)]
            scores = self.plus(scores, np.moveaxis(widened(asked[users[:, None] % len(mask), :, :, held]), 1, -1))
        tokens = tokens[:, None, None]
        np.copyto(scores, -np.inf, where=(tokens < spans[..., :1]) | (tokens >= spans[..., 1:]))
        top = np.maximum(top, scores.max(-1, keepdims=True))
        return top, self.weights(scores, top), v[..., : self.attention.value_size]

    def with_sink(self, sums: Sums, sink: Array | None, weigh: Callable[[Array, Array], Array]) -> Sums:
        if sink is None:
            return sums
        top = np.maximum(sums.top, sink := sink[:, None, None])
        factor = self.shrinkage(sums.top, top)
        return Sums(top, self.plus(weigh(sink, top), self.times(sums.total, factor)), self.times(sums.mixed, factor))


@attrs.frozen
class Prefill(_Program):
    """A core takes its queries through all their keys. Each column of a tile has its own total until the end."""

    mask_dtype: DataType | None = None  # of a mask that is first divided by the scale

    def __call__(self, of: Inputs) -> Array:
        if self.mask_dtype:
            inverse = 1 / np.float32(self.attention.scale)
            of = of._replace(mask=card_elementwise.binary("multiply", of.mask, self.mask_dtype, inverse))
        sums, users = Sums.empty(of.q.shape[:3], TILE_SIZE, self.attention.value_size), np.arange(len(of.q))
        (firsts, ends), height = np.moveaxis(of.spans, -1, 0), self.cut.queries
        for start in range(0, ends.max(), self.size):
            (asking,) = ((firsts < start + self.size) & (ends > start)).any(0).nonzero()
            if asking.size:
                rows = slice(asking[0] // height * height, round_up(asking[-1] + 1, height))
                old = sums.at(np.s_[:, :, rows])
                top, weights, values = self.chunk(of, users, np.full_like(users, start), rows, old.top)
                total = functools.reduce(_added_in_l1, np.split(weights, weights.shape[3] // TILE_SIZE, 3))
                factor, add = self.shrinkage(old.top, top), _added_in_l1 if self.cut.streams else self.plus
                mixed = _added_in_l1(self.mixed(weights, values), self.times(old.mixed, factor))
                old.put(..., Sums(top, add(total, self.times(old.total, factor)), mixed))
        total = _narrow(self.engine.product(sums.total, np.ones((TILE_SIZE, 1), np.float32)))
        sums = self.with_sink(sums._replace(total=total), of.sink, self.weights)
        result = self.engine.multiply(sums.mixed, self.inverse(sums.total))
        return pack(np.where((firsts < ends)[:, None, :, None], result, 0), self.attention.dtype)

    def mixed(self, weights: Array, values: Array) -> Array:
        """Rows with a head start are multiplied a block at a time, and the packer adds the blocks."""
        count, tiles = self.cut.head_start(self.attention.value_size)
        if not count:
            return self.product(weights, values)
        mixed = np.empty((*weights.shape[:3], values.shape[3]), np.float32)
        early = np.arange(weights.shape[2]) % self.cut.queries < count
        for rows, blocks in (early, Blocks(tiles, DataType.BFLOAT16, True, True)), (~early, ONE_BLOCK):
            mixed[:, :, rows] = self.product(weights[:, :, rows], values, blocks)
        return mixed


@attrs.frozen
class Decode(_Program):
    """A team of cores shares out a user's chunks, and joins its sums in pairs until the last core has them all."""

    def __call__(self, of: Inputs) -> Array:
        size, team, ranks = self.size, self.cut.team, np.arange(self.cut.team)
        firsts = of.spans[:, :, 0] // size
        each, spare = np.divmod(-(-of.spans[:, :, 1] // size) - firsts, team)
        counts = each + (np.where(each, ranks, ranks[::-1]) < spare)  # if some cores are idle, they are the first
        firsts = firsts + counts.cumsum(1) - counts

        sums = Sums.empty((*counts.shape, *of.q.shape[1:3]), 1, self.attention.value_size)
        for step in range(counts.max()):
            old = sums.at(busy := (counts > step).nonzero())
            top, weights, values = self.chunk(of, busy[0], (firsts[busy] + step) * size, slice(None), old.top)
            total = _narrow(pool_rows(self.engine, weights, dtype=DataType.BFLOAT16))
            factor = self.shrinkage(old.top, top)
            mixed = self.plus(self.product(weights, values), self.times(old.mixed, factor))
            sums.put(busy, Sums(top, self.plus(total, self.times(old.total, factor)), mixed))
        for reach in (1 << power for power in range((team - 1).bit_length())):
            users, cores = ((counts > 0) & (ranks % (2 * reach) == reach - 1))[:, :-1].nonzero()
            takers = users, np.minimum(cores + reach, team - 1)
            sums.put(takers, self.joined(sums.at(takers), sums.at((users, cores))))
        sums = self.with_sink(sums.at(np.s_[:, -1]), of.sink, self.shrinkage)
        return pack(self.times(sums.mixed, self.inverse(sums.total)), self.attention.dtype)

    def joined(self, *pair: Sums) -> Sums:
        """The factors and the total are worked out on the vector unit, whose plain stores round down."""
        top, wide = np.maximum(*(each.top for each in pair)), self.engine.fp32_dest_acc_en
        scale = vector_unit.store(self.attention.scale, False)
        totals, mixed = [], []
        for each in pair:
            factor = vector_unit.rounded(vector_unit.exp_lane((each.top - top) * scale, wide), wide)
            totals.append(vector_unit.store(factor * each.total, wide))
            mixed.append(self.times(each.mixed, _narrow(factor)))
        return Sums(top, _narrow(vector_unit.store(np.add(*totals), wide)), self.plus(*mixed))


def _added_in_l1(held: Array, new: Array) -> Array:
    """The packer's own sum, in which ties go to even."""
    return quantize(held + new, DataType.BFLOAT16)


@vector_unit.on_registers
def _polynomial_exp(x: Array, wide: bool, scale: float) -> Array:
    x = x * vector_unit.store(scale, False)
    whole = np.rint(x * vector_unit.LOG2_E).clip(-127, 127)
    power = vector_unit.polynomial(vector_unit.multiply_add(whole, -np.log(2), x), _QUARTIC if wide else _PARABOLA)
    return vector_unit.rounded(np.where(whole > -127, power * np.exp2(whole), 0), wide)
