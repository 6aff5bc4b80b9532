"""How the card computes each function of one element, where that differs from rounding the true value.

A routine takes a lane, the `Setting` and the function's parameters. It gives a lane, which is then stored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opreg.ops.rules import formulas as f
from opreg.ops.rules import vector_unit as unit
from opreg.ops.rules.mapping import Activation, Mode, Step
from opreg.ops.rules.vector_unit import LOG2_E, exp_lane, multiply_add, polynomial, reciprocal_lane, split
from opreg.tensor import Array

if TYPE_CHECKING:
    from opreg.ops.rules.engine import Engine

_LN_2 = np.float32(np.log(2))
_ROUTINES: dict[f.Formula, Callable[..., Any]] = {}
# These are as good as exact in a lane, but are stored with no rounding first.
_TRUNCATED = {
    np.add, np.subtract, np.multiply, np.square, f.swapped(np.subtract), f.affine, f.leaky_relu, f.softshrink, f.fill,
    f.hardmish, f.softsign, f.i0, f.clamp, f.hardtanh, f.relu_max, f.threshold, np.maximum, np.minimum, np.heaviside,
    f.choose,
}  # fmt: skip


class Setting(NamedTuple):
    """What chooses among a function's forms."""

    engine: Engine
    wide: bool
    mode: Mode

    def rounded(self, x: Any) -> Array:
        return unit.rounded(x, self.wide)

    def run(self, formula: f.Formula, x: Array, mode: Mode = Mode.ACCURATE) -> Array:
        """Another function as a step of this one, from registers to registers."""
        return apply(self.engine, Activation.of(formula, mode=mode)[0], x)

    def times(self, a: Array, b: Array) -> Array:
        """The product of two registers, which is left to the matrix unit if they have 16 bits."""
        return a * b if self.wide else self.engine.multiply(a, b)


def apply(engine: Engine, step: Step, x: Array) -> Array:
    """The registers after one function. One that is not listed here, such as a user's, is rounded to nearest."""
    if x.dtype.kind != "f" or step.formula is f.typecast:
        return Activation([step]).unrounded(x)
    if step.formula in _ROUTINES or step.formula in _TRUNCATED:
        return _computed(x, engine.fp32_dest_acc_en, engine, step)
    return Activation([step])(x, engine.dtype)


@unit.on_registers
def _computed(x: Array, wide: bool, engine: Engine, step: Step) -> Any:
    if step.formula in _TRUNCATED:
        return step.formula(x, *step.parameters)
    return _ROUTINES[step.formula](x, Setting(engine, wide, step.mode), *step.parameters)


def _computes(formula: f.Formula) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda routine: _ROUTINES.setdefault(formula, routine)


def _lines(x: Array, ends: Sequence[float], slopes: Sequence[float], offsets: Sequence[float]) -> Array:
    """The unit's look-up instruction: a straight line in |x| up to each of `ends`, and one beyond."""
    piece = sum((abs(x) >= end).view(np.int8) for end in ends)
    return multiply_add(np.take(slopes, piece), abs(x), np.take(offsets, piece))


_ROUTINES[f.exp] = lambda x, on: unit.exp(x, on.wide, bool(on.mode))
_ROUTINES[f.exp2] = lambda x, on: on.rounded(exp_lane(x * _LN_2, on.wide))
_ROUTINES[f.sinh] = lambda x, on: (on.rounded(exp_lane(x, False)) - on.rounded(exp_lane(-x, False))) / 2
_ROUTINES[f.cosh] = lambda x, on: (on.rounded(exp_lane(x, False)) + on.rounded(exp_lane(-x, False))) / 2
# These three follow the compute config, and their own flag only spares a test of the sign.
_ROUTINES[f.reciprocal] = lambda x, on: unit.reciprocal(x, on.wide, on.engine.math_approx_mode)
_ROUTINES[f.sqrt] = lambda x, on: unit.sqrt(x, on.wide, on.engine.math_approx_mode)
_ROUTINES[f.rsqrt] = lambda x, on: unit.rsqrt(x, on.wide, on.engine.math_approx_mode)
_ROUTINES[f.swapped(np.divide)] = lambda x, on, value: on.run(f.reciprocal, x) * value
_ROUTINES[np.divide] = lambda x, on, value: x * (1 / np.float32(value))
_ROUTINES[f.hardsigmoid] = lambda x, on: np.clip(multiply_add(x, 1 / 6, 0.5), 0, 1)
_ROUTINES[f.hardswish] = lambda x, on: on.times(on.run(f.hardsigmoid, x), x)
_ROUTINES[f.silu] = lambda x, on: on.rounded(x * _logistic(x, on.wide))
_ROUTINES[f.mish] = lambda x, on: on.times(on.run(f.tanh, on.run(f.log1p, on.run(f.exp, x, on.mode))), x)


def _logistic(x: Array, wide: bool) -> Array:
    return reciprocal_lane(1 + exp_lane(-x, wide), 2 if wide else 1)


@_computes(f.sigmoid)
def _sigmoid(x: Array, on: Setting) -> Any:
    if on.mode is Mode.FAST:
        return np.copysign(_lines(x, (1, 2), (0.2265625, 0.265625, 0), (0, -0.046875, 0.5)), x) + 0.5
    if on.mode is Mode.FAST_EXP:
        return on.run(f.reciprocal, 1 + on.run(f.exp, -x, Mode.FAST))
    return on.rounded(_logistic(x, on.wide))


@_computes(f.tanh)
def _tanh(x: Array, on: Setting) -> Any:
    if on.mode:
        return np.copysign(_lines(x, (1, 2), (0.90625, 0.09375, 0), (0, 0.8125, 1)), x)
    if on.wide:
        near = x * polynomial(x * x, (0.99999994, -0.3333236, 0.1331067, -0.052119765, 0.015497928))
        return np.where(abs(x) < 0.6, near, 2 * _logistic(2 * x, True) - 1)
    curve = polynomial(abs(x), (0, 0.99900436, 0.030897439, -0.48906597, 0.28191763, -0.06664902, 0.005876734))
    return on.rounded(np.copysign(np.fmin(curve, 1), x))


@_computes(f.tanhshrink)
def _tanhshrink(x: Array, on: Setting) -> Any:
    return (np.subtract if on.wide else on.engine.subtract)(x, on.run(f.tanh, x))


@_computes(f.gelu)
def _gelu(x: Array, on: Setting) -> Any:
    if on.mode:
        slopes = (0.19274902, 0.49389648, 0.61865234, 0.6098633, 0.54003906, 0.5)
        offsets = (-0.00010442734, -0.16040039, -0.27954102, -0.26342773, -0.119384766, 0)
        return x / 2 + _lines(x, (0.5, 1, 1.5, 2, 3), slopes, offsets)
    odd = (0.39894152, -0.06647968, 9.948967e-3, -1.1655493e-3, 1.057482e-4, -7.0036203e-6, 2.9501945e-7, -5.776938e-9)
    middle = x * multiply_add(x, polynomial(x * x, odd), 0.5)
    tail = exp_lane(x * x / -2, False) * polynomial(
        x, (-0.29069766, 0.039288618, 5.826041e-3, 3.9454728e-4, 1.0058582e-5)
    )
    return on.rounded(np.where(x < -3.125, np.where(x > -13.1875, tail, 0), np.where(x < 2.78125, middle, x)))


@_computes(f.erf)
def _erf(x: Array, on: Setting) -> Any:
    top: Sequence[float] = (1.1280932, 0.27609212, 0.04540028, 7.4481184e-4)
    bottom: Sequence[float] = (1, 0.5743919, 0.13675765, 8.284461e-3, 2.4813862e-5)
    if on.wide:
        top = (
            1.1283791,
            0.21477433,
            0.062133435,
            5.6230435e-3,
            6.1307044e-4,
            1.7678321e-5,
            2.7384647e-8,
            -2.8632063e-10,
        )
        bottom = (
            1,
            0.52367276,
            0.12961707,
            0.019642571,
            1.9545555e-3,
            1.3179057e-4,
            1.3156344e-6,
            -3.5153889e-9,
            -6.7350726e-12,
        )
    x = np.clip(x, -10, 10)
    return np.clip(x * polynomial(x * x, top) * reciprocal_lane(polynomial(x * x, bottom), 1 if on.mode else 2), -1, 1)


@_computes(f.erfc)
def _erfc(x: Array, on: Setting) -> Any:
    size = np.minimum(abs(x), 5)
    near, far = (
        polynomial(size, top) * reciprocal_lane(polynomial(size, bottom), 1)
        for top, bottom in [
            ((1.0000234, -1.3375676, 0.68185544, -0.15691982, 0.013746745),
             (1, -0.20801517, 0.43667087, -3.4568668e-3, 0.025104774, 0.028375532)),
            ((-2.5655238e-5, 2.1275577e-5, -6.6162156e-6, 9.1439767e-7, -4.7387182e-8),
             (1, -0.16457209, -0.20572184, -0.13888636, 0.12677097, -0.021375392)),
        ]
    )  # fmt: skip
    tail = np.where(size < 2.5, near, far)
    return np.where(x < 0, 2 - tail, tail)


def _wave(x: Array, on: Setting, phase: float) -> Any:
    """sin(x + phase * pi). Whole half turns are taken off, with pi in parts so that little is lost."""
    turns = np.rint(multiply_add(x, 1 / np.pi, phase))
    for part in (-3.140625, -0.00096702576, -6.277114e-07, -1.2154201e-10):
        x = multiply_add(turns - phase, part, x)
    series = polynomial(x * x, (-0.1666666, 0.008333069, -0.00019809778, 2.6061034e-06))
    return on.rounded(multiply_add(series, x * (x * x), x) * (1 - 2 * (turns.astype(np.int32) & 1)))


_ROUTINES[f.sin] = lambda x, on: _wave(x, on, 0)
_ROUTINES[f.cos] = lambda x, on: _wave(x, on, 0.5)


def _log_series(mantissa: Array) -> Array:
    """The logarithm of a number near 1, as twice an inverse hyperbolic tangent."""
    z = (mantissa - 1) * reciprocal_lane(mantissa + 1)
    return np.asarray(2 * z * polynomial(z * z, (1, 1 / 3, 1 / 5, 1 / 7, 1 / 9, 1 / 11)))


def _where_positive(x: Array, logarithm: Array) -> Array:
    return np.where((x > 0) & (x < np.inf), logarithm, np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x)))


def _log_lane(x: Array, wide: bool) -> Array:
    mantissa, exponent = split(x, 0.5**0.5 if wide else 1)
    quintic = (-2.0069785, 3.7675004, -2.8002324, 1.3681391, -0.37066874, 0.042240113)
    series = _log_series(mantissa) if wide else polynomial(mantissa, quintic)
    return _where_positive(x, multiply_add(exponent, _LN_2, series))


_ROUTINES[f.log] = lambda x, on: on.rounded(_log_lane(x, on.wide))
_ROUTINES[f.log2] = lambda x, on: on.rounded(_log_lane(x, on.wide) * LOG2_E)
_ROUTINES[f.log10] = lambda x, on: on.rounded(_log_lane(x, on.wide) * 0.4342945)


@_computes(f.log1p)
def _log1p(x: Array, on: Setting) -> Any:
    if on.wide:
        return f.log1p(x)
    mantissa, exponent = split(1 + x, 0.75)
    rest = np.where(exponent == 0, x, mantissa - 1)
    series = multiply_add(polynomial(rest, (-0.5009765625, 0.363525390625, -0.25)), rest * rest, rest)
    return on.rounded(_where_positive(1 + x, multiply_add(exponent, _LN_2, series)))


@_computes(f.expm1)
def _expm1(x: Array, on: Setting) -> Any:
    limit, near = (0.5, f.expm1(x)) if on.wide else (0.3984375, polynomial(x, (0, 1, 0.5, 0.166)))
    return on.rounded(np.where(abs(x) < limit, near, exp_lane(x, on.wide) - 1))


@_computes(f.softplus)
def _softplus(x: Array, on: Setting, beta: float = 1.0, threshold: float = 20.0) -> Any:
    scaled = x * beta
    size = abs(scaled)
    curve = (
        0.6931056,
        -0.49926245,
        0.12186349,
        5.6753783e-3,
        -0.010528374,
        2.7290175e-3,
        -3.4358495e-4,
        2.1285692e-5,
        -4.8245715e-7,
    )
    tail = f.log1p(f.exp(-size)) if on.wide else on.rounded(exp_lane(-size, False))
    excess = np.where(size > 5, tail, polynomial(size, curve))
    return np.where(scaled < threshold, on.rounded((np.maximum(scaled, 0) + excess) * (1 / np.float32(beta))), x)


@_computes(f.log_sigmoid)
def _log_sigmoid(x: Array, on: Setting) -> Any:
    curve = (
        0.69243544,
        0.49275708,
        0.12142382,
        3.110281e-3,
        -3.3080725e-3,
        -2.8794067e-4,
        5.318541e-5,
        7.1853547e-6,
        7.4961115e-8,
    )
    return np.where(x > 4, -on.run(f.exp, -x, Mode.FAST), np.where(x > -4, -polynomial(-x, curve), x))


def _log_cubic(mantissa: Array) -> Array:
    return polynomial(mantissa, (-1.5826656, 2.3098683, -0.86891425, 0.14171147))


def _rough_log(x: Array) -> Array:
    """It takes infinity for 2 ** 128, so the functions below stay finite where a square overflows."""
    mantissa, exponent = split(x)
    return multiply_add(exponent, 0.692871, _log_cubic(mantissa))


def _defined(is_inside: Array, values: Array) -> Array:
    """Elsewhere the NaN is positive, whatever the host's would be, since the packer may make an infinity of it."""
    return np.where(is_inside, values, np.float32(np.nan))


_ROUTINES[f.asin] = lambda x, on: on.rounded(_defined(abs(x) <= 1, f.asin(x)))
_ROUTINES[f.acos] = lambda x, on: on.rounded(_defined(abs(x) <= 1, f.acos(x)))
_ROUTINES[f.asinh] = lambda x, on: np.sign(x) * _rough_log(abs(x) + np.sqrt(x * x + 1))
_ROUTINES[f.acosh] = lambda x, on: _defined(x >= 1, np.where(x == 1, 0, _rough_log(x + np.sqrt(x * x - 1))))


@_computes(f.atanh)
def _atanh(x: Array, on: Setting) -> Any:
    inside = _rough_log((1 + x) * on.rounded(1 / (1 - x))) / 2
    return _defined(abs(x) <= 1, np.where(abs(x) == 1, x * np.inf, inside))


@_computes(f.logit)
def _logit(x: Array, on: Setting, eps: float = -1.0) -> Any:
    x = unit.store(f.clamp(x, *sorted([eps, 1 - eps])), on.wide) if eps >= 0 else x
    return on.run(f.log, on.rounded(x / unit.store(1 - x, on.wide)))


@_computes(f.erfinv)
def _erfinv(x: Array, on: Setting) -> Any:
    """Winitzki's formula."""
    logarithm = _log_lane(1 - x * x, False)
    middle = -4.3307467 - logarithm / 2
    return np.copysign(np.sqrt(f.relu(middle + np.sqrt(middle * middle - logarithm / 0.147))), x)


def power(base: Any, exponent: Any, wide: bool) -> Array:
    """`base ** exponent` by way of the logarithm, for registers or numbers."""
    base, exponent = np.asarray(base, np.float32), np.asarray(exponent, np.float32)
    mantissa, whole = split(abs(base), 0.5**0.5 if wide else 1)
    twos = exponent * multiply_add((_log_series if wide else _log_cubic)(mantissa), LOG2_E, whole)
    size = exp_lane(twos * _LN_2, wide)
    sign = np.where(base < 0, np.float32(-1) ** exponent, np.float32(1))
    return unit.rounded(np.where((base == 0) & (exponent < 0) | np.isnan(sign), np.nan, sign * size), wide)


_ROUTINES[f.power] = lambda x, on, n: f.power(x, n) if n in (0, 1, 2, 3) and not on.mode else power(x, n, on.wide)
_ROUTINES[f.swapped(f.power)] = lambda x, on, base: power(base, x, on.wide)
