"""Special functions of float64 arrays, accurate to well beyond float32."""

from __future__ import annotations

import math

import numpy as np

from opreg import tuned
from opreg.tensor import Array

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
_SHIFT = 12  # how far a recurrence moves an argument before an asymptotic series takes over


def _from_c(function: int, x: Array) -> Array:
    out = np.empty(np.shape(x))
    tuned.special.evaluate(function, np.array(x, np.float64).ravel(), out.ravel())
    return out


def erf(x: Array) -> Array:
    return _from_c(tuned.special.ERF, x)


def erfc(x: Array) -> Array:
    return _from_c(tuned.special.ERFC, x)


def lgamma(x: Array) -> Array:
    return _from_c(tuned.special.LGAMMA, x)


def erfinv(y: Array) -> Array:
    """Winitzki's estimate, refined by Halley's method."""
    size = np.abs(y)
    log = np.log1p(-size * size)
    middle = 2 / (math.pi * 0.147) + log / 2
    x = np.sqrt(np.sqrt(middle * middle - log / 0.147) - middle)
    for _ in range(3):
        error = np.where(size < 0.5, erf(x) - size, 1 - size - erfc(x))
        x = x - error / (2 / math.sqrt(math.pi) * np.exp(-x * x) + x * error)
    return np.copysign(np.where(size == 1, np.inf, x), y)


def bessel(x: Array, order: int) -> Array:
    """The modified Bessel function of the first kind, of order 0 or 1."""
    # Every term of the series is positive, and float32 overflows before 100.
    half = np.clip(x, -100, 100) / 2
    total = term = half if order else np.ones_like(half)
    for k in range(1, 100):
        term = term * (half * half / (k * (k + order)))
        total = total + term
    return np.asarray(total)


def polygamma(x: Array, order: int) -> Array:
    """The `order`-th derivative of the digamma function, and for 0 that function itself."""
    scale, sign = math.factorial(order), (-1) ** (order + 1)
    positive = np.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    total = scale * (sum((positive - k) ** (-order - 1.0) for k in range(0, -_SHIFT, -1)) + z ** (-order - 1.0) / 2)
    total = total + (math.factorial(order - 1) * z ** -float(order) if order else -np.log(z))
    for k, number in enumerate(_BERNOULLI, 1):
        total = total + number * math.factorial(2 * k + order - 1) / math.factorial(2 * k) * z ** (-2.0 * k - order)

    # The reflection formula needs a derivative of cot, which is a polynomial in cot.
    derivative = np.poly1d([1.0, 0.0])
    for _ in range(order):
        derivative = derivative.deriv() * np.poly1d([-math.pi, 0.0, -math.pi])
    part = x - np.round(x)
    reflected = -total - math.pi * derivative(np.where(abs(part) == 0.5, 0, 1 / np.tan(math.pi * part)))
    at_pole = sign * np.inf if order else np.nan
    return np.where(x < 0, np.where(x == np.round(x), at_pole, reflected), sign * total)
