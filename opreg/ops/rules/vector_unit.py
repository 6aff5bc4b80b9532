"""The card's vector unit (its SFPU), which has only multiply-add and operations on bits, and so approximates the rest.

It loads a register into a float32 lane, works there, and stores the lane back. `wide` says that the registers are
float32, as with `fp32_dest_acc_en`. Otherwise a store keeps the upper half of the lane, which rounds towards zero,
unless the function has rounded first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from opreg import tuned
from opreg.ops.rules import formulas as f
from opreg.tensor import Array

_Mode = ParamSpec("_Mode")
Routine: TypeAlias = Callable[Concatenate[Array, bool, _Mode], Array]
LOG2_E = np.float32(1 / np.log(2))
_SIGN, _EXPONENT, _MANTISSA = np.int32(-1 << 31), np.int32(0xFF << 23), np.int32((1 << 23) - 1)
_FEW, _BLOCK = 1 << 12, 1 << 15  # elements: too few to make a table for, and as many as stay in cache
_EVERY_BFLOAT16 = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)


def bits(x: ArrayLike) -> Array:
    return np.asarray(x, np.float32).view(np.int32)


def floats(words: ArrayLike) -> Array:
    return np.asarray(words, np.int32).view(np.float32)


def split(x: Array, lowest: float = 1) -> tuple[Array, Array]:
    """A positive `x` as a mantissa, from `lowest` up to twice that, and the power of two that scales it."""
    exponent = bits(x) - bits(lowest) >> 23
    return floats(bits(x) - (exponent << 23)), exponent.astype(np.float32)


def store(x: ArrayLike, wide: bool) -> Array:
    """What the registers keep of a lane. A denormal becomes zero."""
    words = bits(x)
    return floats((words if wide else words & -0x10000) * (words & _EXPONENT != 0))


def rounded(x: ArrayLike, wide: bool) -> Array:
    """The nearest that the registers hold, with ties away from zero. Rounding makes infinity of NaN."""
    words = bits(x)
    return store(floats(words if wide else np.where(np.isnan(x), words & ~_MANTISSA, words + 0x8000)), wide)


def multiply_add(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """`a * b + c` of float32s, rounded once."""
    return np.asarray(f.multiply_add(*(np.asarray(each, np.float32)[()] for each in (a, b, c))))


def polynomial(x: Array | np.float32, coefficients: Sequence[float]) -> Array:
    """By Horner's rule. The constant term comes first."""
    return np.asarray(_horner(x, *coefficients[::-1]))


@f.single
def _horner(x: Array, *coefficients: float) -> Any:
    return functools.reduce(lambda total, each: f.multiply_add(total, x, each), coefficients)


def on_registers(routine: Routine[_Mode]) -> Routine[_Mode]:
    """`routine` of a lane, between a load and a store. Many 16-bit registers are looked up in a table of them all."""

    def tabulate(*mode: Any, **named: Any) -> Array:
        return store(routine(store(_EVERY_BFLOAT16, False), False, *mode, **named), False)

    table: Callable[..., Array] = functools.lru_cache(maxsize=64)(tabulate)

    @functools.wraps(routine)
    def run(x: Array, wide: bool, /, *mode: _Mode.args, **named: _Mode.kwargs) -> Array:
        flat, out = np.asarray(x, np.float32).ravel(), np.empty(np.size(x), np.float32)
        with np.errstate(all="ignore"):
            if wide or flat.size < _FEW:
                for first in range(0, flat.size, _BLOCK):
                    block = slice(first, first + _BLOCK)
                    out[block] = store(routine(store(flat[block], wide), wide, *mode, **named), wide)
            else:
                tuned.small.look_up(table(*mode, **named), floats(bits(flat) & -0x10000), out)
        return out.reshape(np.shape(x))

    return run


def exp_lane(x: Array, wide: bool) -> Array:
    """e ** x as 2 ** whole * 2 ** fraction. The second factor is a parabola, or a series of degree 7 if `wide`."""
    if not wide:
        words = (np.fmin(np.maximum(multiply_add(x, LOG2_E, 127), 0), 255) * 2**23).astype(np.int32)
        factor = polynomial(np.float32(words & _MANTISSA), (1.0017248, 7.839635491371155e-08, 4.791750143340323e-15))
        return floats(words & _EXPONENT | bits(factor) & _MANTISSA)
    power = x * LOG2_E
    whole = np.rint(power)
    rest = multiply_add(whole, -3.19461832987e-05, multiply_add(whole, -0.693115234375, x))
    series = polynomial(rest, (1, 1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040))
    return np.where(power >= 128, np.inf, np.where(power <= -127, 0, np.ldexp(series, whole.astype(np.int32))))


@on_registers
def exp(x: Array, wide: bool, approximate: bool = False, scale: float = 1.0) -> Array:
    """e ** (scale * x). The approximation takes a linear function of x for the bits of the result, and is 3% out.

    Only it reads all of `scale`; the accurate form reads the upper half.
    """
    if not approximate:
        return rounded(exp_lane(x if scale == 1 else x * store(scale, False), wide), wide)
    line = multiply_add(x, 256 * LOG2_E * np.float32(scale), 32500.818359375)
    return floats((np.fmin(np.maximum(line, 0), 0xFF00) + 0.5).astype(np.int32) << 15)


def reciprocal_lane(x: Array, steps: int = 2) -> Array:
    """1 / x: a parabola in the mantissa, and then some of Newton's steps."""
    minus = -floats(bits(x) & _MANTISSA | bits(1))
    y = polynomial(minus, (2.121212482452392578125, 1.4545459747314453125, 0.3232325017452239990234375))
    for _ in range(steps):
        y = multiply_add(y, multiply_add(minus, y, 1), y)
    return np.asarray(np.copysign(y * (floats(~bits(x) & _EXPONENT) / 2), x))


@on_registers
def reciprocal(x: Array, wide: bool, approximate: bool = False, legacy: bool = False) -> Array:
    """1 / x. The `legacy` form starts from a constant, and ends up to 0.13% too small, or 4% if approximate."""
    if legacy:
        minus, y = -floats(bits(x) & _MANTISSA | bits(0.5)), np.asarray(LOG2_E)
        for _ in range(2 if approximate else 3):
            y = y * multiply_add(minus, y, 2)
        y = np.copysign(np.ldexp(y, 126 - (bits(x) >> 23 & 0xFF)), x)
    else:
        y = reciprocal_lane(x, 2 if wide and not approximate else 1)
    return y if approximate else rounded(y, wide)


def root_lane(x: Array, approximate: bool, inverse: bool) -> Array:
    """sqrt(x) or its inverse, from a guess at the inverse that halves and negates the exponent, refined."""
    y = floats((0x5F0B3892 if approximate else 0x5F1110A0) - (bits(x) >> 1))
    if approximate:
        y = (y if inverse else x * y) * multiply_add(-y, x * y, 1.89099014875)
    else:
        square = -y * (x * y)
        y = y * multiply_add(square, square + np.float32(2.2533049), 2.2825186)
        root = y if inverse else x * y
        y = multiply_add(multiply_add(-y, x * y, 1), root / 2, root)
    return np.where((x > 0) & (x < np.inf), y, np.where(x < 0, np.nan, 1 / x if inverse else x))


@on_registers
def sqrt(x: Array, wide: bool, approximate: bool = False) -> Array:
    return rounded(root_lane(x, approximate, inverse=False), wide)


@on_registers
def rsqrt(x: Array, wide: bool, approximate: bool = False, legacy: bool = False) -> Array:
    """1 / sqrt(x). The `legacy` form stores a root and takes its reciprocal; its approximate root is 6% out."""
    if not legacy:
        return rounded(root_lane(x, approximate, inverse=True), wide)
    if approximate:
        return reciprocal(floats(bits(x) + bits(1) >> 1 & ~_SIGN), wide, True, legacy=True)
    y = floats(0x5F370000 - (bits(x) >> 1))
    for _ in range(2):
        y = multiply_add(y * y, x * -0.5, 1.5) * y
    return reciprocal(np.where(x == 0, x, y * x), wide, legacy=True)
