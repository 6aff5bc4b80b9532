"""Goldens that are too long to sit in a declaration. Each takes another road to its answer than the kernel does."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.tensor import Array


def exact(x: Any) -> Array:
    return np.asarray(x, np.float64)


def _each(function: Callable[[float], float], x: Any) -> Array:
    return exact(np.frompyfunc(function, 1, 1)(exact(x)))


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def erfc(x: Array) -> Array:
    return _each(math.erfc, x)


def erfinv(x: Array) -> Array:
    from statistics import NormalDist

    inside = np.abs(x) < 1
    quantiles = _each(NormalDist().inv_cdf, np.where(inside, (exact(x) + 1) / 2, 0.5))
    return np.where(inside, quantiles / math.sqrt(2), np.arctanh(x))


def lgamma(x: Array) -> Array:
    return _each(lambda value: math.inf if value <= 0 and value.is_integer() else math.lgamma(value), x)


def bessel(x: Array, order: int) -> Array:
    """By the integral of exp(x cos t) cos(order t)."""
    angles = (np.arange(128) + 0.5) * math.pi / 128
    return exact(sum(np.exp(exact(x) * math.cos(angle)) * math.cos(order * angle) for angle in angles) / 128)


def polygamma(x: Array, k: int = 0) -> Array:
    """By the defining series, with an integral for its tail."""
    terms, x = 1000, exact(x)
    head, edge = sum((x + n) ** (-k - 1.0) for n in range(terms)), x + terms - 0.5
    tail = (edge**-k / k if k else -np.log(edge)) - (k + 1) / 24 * edge ** (-k - 2.0)
    return exact((-1) ** (k + 1) * math.factorial(k) * (head + tail))


def sigmoid(x: Array) -> Array:
    return exact((1 + np.tanh(exact(x) / 2)) / 2)


def softplus(x: Array) -> Array:
    return exact(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(exact(x)))))


def gelu(x: Array) -> Array:
    return exact(x * (1 + erf(exact(x) / math.sqrt(2))) / 2)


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
    return quotient if rounding_mode is None else np.floor(quotient) if rounding_mode == "floor" else np.trunc(quotient)
