"""The activations that models call, on float32, in loops that vectorise because they call no library function.

Each works in float64 to about ten digits, so its result is within one unit in the last place.
"""

import math

import numpy as np

from opreg.tuned.elementwise import float32_off_ties
from opreg.tuned.jit import Floats, jit_reassociated

_UNDERFLOW = 112.5  # e ** -y is then too small for float32, even when multiplied by y
_TAYLOR = tuple(1 / math.factorial(k) for k in range(7, -1, -1))
# With t = 5 / (5 + a), this polynomial interpolates Q(a) * e ** (a * a / 2) / t at the Chebyshev points of t in
# [1/4, 1]. Q is the upper tail of the normal distribution. The highest power is first.
_TAIL = (
    -0.010920832743069356, 0.0838352964202629, -0.2687069022399228, 0.47281659940253384,
    -0.5426894402379658, 0.4697212557351854, -0.25032379252960574, 0.1622734240590466,
    0.007838499272882524, 0.0713972420338219, 0.06838135752259722, 0.07681566850739013,
    0.07977264653484709, 0.07978897826155082,
)  # fmt: skip


@jit_reassociated
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    """An even number of coefficients, taken in pairs, which halves the chain of steps that wait on one another."""
    total, square = coefficients[0] * x + coefficients[1], x * x
    for k in range(2, len(coefficients), 2):
        total = total * square + (coefficients[k] * x + coefficients[k + 1])
    return total


@jit_reassociated
def _decay(y: float) -> float:
    """e ** -y, for y from 0, as the 1024th power of a value near 1."""
    value: float = _horner(_TAYLOR, (_UNDERFLOW if y > _UNDERFLOW else y) * (-1 / 1024))
    for _ in range(10):
        value *= value
    return 0.0 if y > _UNDERFLOW else value


@jit_reassociated
def _logistic(x: float) -> float:
    small: float = _decay(abs(x))
    return (small if x < 0 else 1.0) / (1 + small)


@jit_reassociated
def gelu(values: Floats, out: Floats) -> None:
    for i in range(values.size):
        x = np.float64(values[i])
        t = 5 / (5 + abs(x))
        tail = t * _horner(_TAIL, t) * _decay(x * x / 2)
        out[i] = float32_off_ties(x * (tail if x < 0 else 1 - tail))


@jit_reassociated
def sigmoid(values: Floats, out: Floats) -> None:
    for i in range(values.size):
        out[i] = float32_off_ties(_logistic(np.float64(values[i])))


@jit_reassociated
def silu(values: Floats, out: Floats) -> None:
    for i in range(values.size):
        x = np.float64(values[i])
        out[i] = float32_off_ties(x * _logistic(x))


@jit_reassociated
def tanh(values: Floats, out: Floats) -> None:
    for i in range(values.size):
        x = np.float64(values[i])
        small = _decay(2 * abs(x))
        near_zero = x * (1 - x * x * (1 / 3 - 2 / 15 * x * x))  # where 1 - small has lost its digits
        out[i] = float32_off_ties(near_zero if abs(x) < 0.02 else math.copysign((1 - small) / (1 + small), x))
