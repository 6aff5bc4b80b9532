"""The steps that the card's norms share. They differ in how they find a mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opreg.ops.rules import vector_unit
from opreg.ops.rules.card_reductions import truncated
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.shapes import resized
from opreg.tensor import TILE_SIZE, Array, DataType, Held, round_up


class Normalizer(NamedTuple):
    """A core at work on a norm. Each step writes its result to a buffer, from which the next reads it."""

    engine: Engine
    dtype: DataType  # of those buffers
    legacy_rsqrt: bool = False
    legacy_reduction: bool = False

    def written(self, x: ArrayLike) -> Array:
        return pack(x, self.dtype)

    def stored(self, x: ArrayLike) -> Array:
        """What the registers keep of a result of the vector unit."""
        return vector_unit.store(x, self.engine.fp32_dest_acc_en)

    def plus(self, a: Held, b: Held | None) -> Array:
        return np.asarray(a) if b is None else self.written(self.engine.add(a, b))

    def minus(self, a: Held, b: Held | None) -> Array:
        return np.asarray(a) if b is None else self.written(self.engine.subtract(a, b))

    def times(self, a: Held, b: ArrayLike) -> Array:
        return self.written(self.engine.multiply(a, b))

    def rsqrt(self, x: Array) -> Array:
        _, wide, approximate = self.engine
        return self.written(vector_unit.rsqrt(x, wide, approximate, self.legacy_rsqrt))

    def factor(self, variance: Array, epsilon: float) -> Array:
        """The reciprocal of the deviation."""
        return self.rsqrt(self.engine.add(variance, truncated(epsilon)))

    def moments(
        self, x: Array, mean_of: Callable[[Array], Array], centres: bool = True
    ) -> tuple[Array, Array | None, Array]:
        """In two passes: `x` less its mean, that mean, and the variance."""
        mean = mean_of(x) if centres else None
        x = self.minus(x, mean)
        return x, mean, mean_of(self.times(x, x))

    def scaled(self, centred: Held, factor: Array, weight: Held | None, bias: Held | None = None) -> Array:
        """`centred * factor * weight + bias`, left in the registers."""
        result = self.engine.multiply(centred, factor)
        for step, operand in ((self.engine.multiply, weight), (self.engine.add, bias)):
            result = result if operand is None else step(self.written(result), operand)
        return result


def pieces(x: Array, width: int = TILE_SIZE) -> Array:
    """Each row cut into rows of `width`, the last filled with zeros."""
    return resized(x, (*x.shape[:-1], round_up(x.shape[-1], width))).reshape(*x.shape[:-1], -1, width)


def tiles_of(x: Array) -> Array:
    """The tiles of each matrix, in order: `[..., tiles, 32, 32]`."""
    batch, (height, width) = x.shape[:-2], (round_up(size, TILE_SIZE) for size in x.shape[-2:])
    tiles = resized(x, (*batch, height, width)).reshape(*batch, -1, TILE_SIZE, width // TILE_SIZE, TILE_SIZE)
    return tiles.swapaxes(-2, -3).reshape(*batch, -1, TILE_SIZE, TILE_SIZE)
