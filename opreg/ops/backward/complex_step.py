"""The gradient of an elementwise function from its values alone, for goldens."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from opreg.tensor import Array

_STEP, _SINGLE = np.float64(2**-600), np.finfo(np.float32)


def by_complex_step(forward: Callable[..., Any], place: int, convention: Callable[..., Any], *arguments: Any) -> Array:
    """The first argument times the slope of `forward` in one of the others: the imaginary part of f(x + ih), over h.

    Nothing is subtracted, so h can be too small to reach a kink or a pole, and the slope has float64's precision.
    Where an argument, the value or the slope is beyond float32, there is nothing to derive, and `convention` answers.
    """
    g, *values = wide = [_as_float(each, np.float64) for each in arguments]
    result = forward(*(each + 1j * _STEP if index == place else each for index, each in enumerate(values)))
    size = abs(slope := result.imag / _STEP)
    is_finite = _all(map(np.isfinite, _numbers(wide)))
    fits = (np.fmax(size, abs(result.real)) <= _SINGLE.max) & ((size >= _SINGLE.tiny) | (size == 0))
    gradient = np.where(is_known := is_finite & fits, g * slope, np.nan)

    def at(chosen: Array, dtype: type) -> list[Any]:
        picked = (np.broadcast_to(x, chosen.shape)[chosen] if isinstance(x, np.ndarray) else x for x in arguments)
        return [_as_float(each, dtype) for each in picked]

    # Outside its domain a function has no real value, and the gradient stays NaN. With an operand of 0, that is a pole.
    if (is_outside := np.array(is_finite & _all(_numbers(values)) & ~(size < _STEP**-0.5))).any():
        is_outside[is_outside.copy()] = np.isnan(forward(*at(is_outside, np.float64)[1:]))
    if (rest := np.asarray(~(is_known | is_outside))).any():
        gradient[rest] = convention(*at(rest, np.float32))
    if np.asarray(arguments[0]).dtype.kind in "iu":  # integers are compared exactly
        return np.where(np.isclose(gradient, gradient.round(), 1e-12, 0), gradient.round(), gradient)
    return gradient


def _as_float(argument: Any, least: type) -> Any:
    """An array in a float type that holds it, and a number as a kernel gets it."""
    if isinstance(argument, np.ndarray):
        return argument.astype(np.result_type(argument, least))
    return np.float32(argument) if isinstance(argument, Real) else argument


def _numbers(arguments: list[Any]) -> list[Any]:
    return [each for each in arguments if isinstance(each, np.ndarray | np.floating)]


def _all(conditions: Iterable[Any]) -> Any:
    return functools.reduce(np.logical_and, conditions, True)
