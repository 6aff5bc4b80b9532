"""Goldens that are too long to sit in a declaration. Each takes another road to its answer than the kernel does."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.ops.rules.activations import GeluVariant
from opreg.tensor import Array


def exact(x: Any) -> Array:
    return np.asarray(x, np.float64)


def widened(x: Any) -> Array:
    """As `exact`, but integers stay integers, so that the result is of their kind."""
    return np.asarray(x, np.int64) if np.asarray(x).dtype.kind in "iu" else exact(x)


def _each(function: Callable[[float], float], x: Any) -> Array:
    return np.fromiter(map(function, exact(x).ravel().data), np.float64, np.size(x)).reshape(np.shape(x))


def sign(x: Array) -> Array:
    return np.select([x > 0, x < 0], [1, -1], widened(x))


def floor(x: Array) -> Array:
    nearest = np.round(x)
    return np.asarray(nearest - (nearest > x))


def fmod(a: Array, b: Any) -> Array:
    a = a if a.dtype.kind == "f" else widened(a)
    size = abs(a) % abs(b + np.zeros((), a.dtype))  # the sum widens an int32, whose least value has no opposite
    return np.asarray(np.where(np.signbit(a), -size, size))


def remainder(a: Array, b: Any) -> Array:
    left = fmod(a, b)
    result = np.where((left != 0) & ((left < 0) != (b < 0)), left + b, left)
    return np.asarray(result, None if result.dtype.kind == "f" else a.dtype)


def bitwise_not(x: Array) -> Array:
    whole = x if x.dtype.kind in "iub" else x.astype(np.float32).view(np.int32)
    flipped = np.asarray(whole ^ np.array(-1).astype(whole.dtype))
    return flipped if whole is x else flipped.view(np.float32)


def in_int64(function: Callable[[Array, Array], Any]) -> Callable[[Array, Any], Array]:
    """A function of whole numbers, whose result wraps in the first one's type."""
    return lambda a, b: np.asarray(function(a.astype(np.int64), np.asarray(b).astype(np.int64))).astype(a.dtype)


def place_value(count: Array) -> Array:
    """What a shift multiplies or divides by. A count that is negative or too large leaves no bit."""
    return np.asarray(2 ** np.where((count < 0) | (count > 62), 62, count))


def gcd(a: Array, b: Array) -> Array:
    return np.asarray(np.frompyfunc(math.gcd, 2, 1)(a, b), np.int64)


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def erfc(x: Array) -> Array:
    return _each(math.erfc, x)


def erfinv(x: Array) -> Array:
    from statistics import NormalDist

    x = exact(x)
    inside = np.abs(x) < 1
    quantiles = _each(NormalDist().inv_cdf, np.where(inside, (x + 1) / 2, 0.5))
    near_zero = x * math.sqrt(math.pi) / 2  # where adding 1 loses x
    return np.where(np.abs(x) < 1e-5, near_zero, np.where(inside, quantiles / math.sqrt(2), np.arctanh(x)))


def lgamma(x: Array) -> Array:
    return _each(lambda value: math.inf if value <= 0 and value.is_integer() else math.lgamma(value), x)


def bessel(x: Array, order: int) -> Array:
    """By the mean of cosh(x cos t), or of sinh(x cos t) cos t, over a quarter turn."""
    cosines, function = np.cos((np.arange(64) + 0.5) * math.pi / 128), np.sinh if order else np.cosh
    return exact(sum(function(exact(x) * cosine) * cosine**order for cosine in cosines) / 64)


def _zeta(x: Array, k: int) -> Array:
    """The sum of (x + n) ** -(k + 1) over n from 0, for a positive x, with an integral for its tail."""
    terms = 24  # each n is subtracted as -n, since adding 0 would lose the sign of -0.0
    head, edge = sum((x - n) ** (-k - 1.0) for n in range(0, -terms, -1)), x + terms - 0.5
    return exact(head + (edge**-k / k if k else -np.log(edge)) - (k + 1) / 24 * edge ** (-k - 2.0))


def polygamma(x: Array, k: int = 0) -> Array:
    """By the defining series. For a negative x, its terms are those on each side of zero, less those beyond x."""
    x, sign = exact(x), (-1) ** (k + 1)
    total = _zeta(np.where(x < 0, x % 1, x), k)
    if (x < 0).any():
        total = np.where(x < 0, total + sign * _zeta(-x % 1, k) - sign * _zeta(1 - x, k), total)
    pole = (x < 0) & (x == np.floor(x))
    return exact(sign * math.factorial(k) * np.where(pole, np.inf if k else np.nan, total))


def sigmoid(x: Array) -> Array:
    return exact(np.exp(-softplus(-exact(x))))


def softplus(x: Array) -> Array:
    return exact(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(exact(x)))))


def tanhshrink(x: Array) -> Array:
    return np.where(np.fabs(x) < 1e-4, exact(x) ** 3 / 3, x - np.tanh(exact(x)))


def logit(x: Array, eps: float | None) -> Array:
    chance = exact(x) if eps is None else np.clip(exact(x), min(eps, 1 - eps), max(eps, 1 - eps))
    return exact(np.log(chance) - np.log1p(-chance))


def gelu(x: Array, variant: GeluVariant = GeluVariant.Accurate) -> Array:
    if variant is GeluVariant.Tanh:
        return exact(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * exact(x) ** 3))))
    return exact(x * erfc(-exact(x) / math.sqrt(2)) / 2)


def comparison(holds: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    """A golden is not told dtypes, so an array of nothing but bfloat16 values is taken to be of that dtype."""

    def golden(a: Array, b: Any) -> Any:
        import ml_dtypes

        if not isinstance(b, np.ndarray) and a.dtype == np.float32:
            narrow = np.array_equal(a.astype(ml_dtypes.bfloat16), a, equal_nan=True)
            b = np.float32(ml_dtypes.bfloat16(b) if narrow else b)
        return holds(exact(a), b)

    return golden


def divide(a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    quotient = exact(a) / exact(b)
    if rounding_mode is None:
        return quotient
    return _whole_if_integers(np.floor(quotient) if rounding_mode == "floor" else np.trunc(quotient), a, b)


def power(base: Any, exponent: Any) -> Array:
    if np.result_type(widened(base), widened(exponent)).kind == "i" and np.all(exponent >= 0):
        return np.asarray(widened(base) ** widened(exponent))  # float64 would lose the low bits
    return _whole_if_integers(exact(base) ** exponent, base, exponent)


def _whole_if_integers(result: Array, a: Any, b: Any) -> Array:
    whole = np.result_type(widened(a), widened(b)).kind == "i" and np.isfinite(result).all()
    return result.astype(np.int64) if whole else result
