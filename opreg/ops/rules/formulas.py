"""What the unary ops and the fused activations compute, as functions of an array and some numbers.

Those marked `wide` work in float64, so that their result is rounded only once. Those marked `single` do too, unless
they are given float32. The others are exact as they are, on integers too.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opreg import tuned
from opreg.ops.rules import special
from opreg.ops.rules.fusion import fused, is_single, symbol_among
from opreg.tensor import Array, DataType, ceil_div, quantize

Formula: TypeAlias = Callable[..., Any]
_GELU_SCALE = math.sqrt(8 / math.pi)
_BLOCK = 1 << 13  # elements: a formula's temporaries then stay in cache


def wide(formula: Formula) -> Formula:
    """`formula` with its first operand as float64, which also holds every 32-bit integer."""

    def widened(x: Array, *others: Any) -> Any:
        if np.size(x) <= 2 * _BLOCK or any(map(np.ndim, others)):
            return formula(np.asarray(x, np.float64), *others)
        out = np.empty(x.shape)
        values, flat = x.ravel(), out.ravel()

        def blocks(start: int, stop: int) -> None:
            with np.errstate(all="ignore"):  # each thread has its own
                for first in range(start * _BLOCK, stop * _BLOCK, _BLOCK):
                    flat[first : first + _BLOCK] = formula(values[first : first + _BLOCK].astype(np.float64), *others)

        tuned.threads.split(blocks, ceil_div(x.size, _BLOCK), x.size)
        return out

    return functools.update_wrapper(widened, formula, assigned=("__name__",), updated=())


def single(formula: Formula) -> Formula:
    """`formula` fused, in float32, for operands of float32. For others it is `wide`, which is also its attribute."""
    widened = wide(formula)

    def chosen(*operands: Any) -> Any:
        if not is_single(*operands):
            return widened(*operands)
        if symbol_among(operands) is not None:
            return formula(*operands)
        result = fused(formula, operands)
        return np.asarray(widened(*operands), np.float32) if result is None else result

    vars(chosen)["wide"] = widened
    return functools.update_wrapper(chosen, formula, assigned=("__name__",), updated=())


def step(formula: Formula) -> Formula:
    """`formula`, which is fused as the one step of that name in `tuned.steps`."""

    def chosen(*operands: Any) -> Any:
        symbol = symbol_among(operands)
        return formula(*operands) if symbol is None else symbol.step(formula.__name__, *operands)

    return functools.update_wrapper(chosen, formula, assigned=("__name__",), updated=())


def parameters_of(formula: Formula) -> tuple[int, int]:
    """The fewest and the most numbers that `formula` takes after its array."""
    formula = inspect.unwrap(formula)
    if isinstance(formula, np.ufunc):
        return formula.nin - 1, formula.nin - 1
    after = list(inspect.signature(formula).parameters.values())[1:]
    return sum(each.default is each.empty for each in after), len(after)


def are_integers(*operands: Any) -> bool:
    return all(np.result_type(getattr(each, "dtype", each)).kind in "iu" for each in operands)


def _steps(*functions: Formula) -> list[Formula]:
    return [single(step(function)) for function in functions]


exp, exp2, expm1, log, log2, log10, log1p = _steps(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p)
sin, cos, tan, asin, acos, atan = _steps(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan)
sinh, cosh, tanh, asinh, acosh, atanh = _steps(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh)
erf, erfc, atan2, hypot, _power = _steps(special.erf, special.erfc, np.arctan2, np.hypot, np.power)
sqrt, reciprocal = single(np.sqrt), single(np.reciprocal)
cbrt, erfinv, lgamma = wide(np.cbrt), wide(special.erfinv), wide(special.lgamma)


@single
@step
def multiply_add(a: Array, b: Any, c: Any) -> Any:
    return a * b + c


@single
def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


@single
def logaddexp(a: Array, b: Any) -> Any:
    return np.maximum(a, b) + log1p(exp(np.where(a == b, 0, -abs(a - b))))


@wide
def i0(x: Array) -> Any:
    return special.bessel(x, 0)


@wide
def i1(x: Array) -> Any:
    return special.bessel(x, 1)


@wide
def digamma(x: Array) -> Any:
    return special.polygamma(x, 0)


@wide
def polygamma(x: Array, k: float) -> Any:
    return special.polygamma(x, int(k))


@single
@step
def log_odds(x: Array) -> Any:
    return np.log(x / (1 - x))


@single
def logit(x: Array, eps: float = -1.0) -> Any:
    return log_odds(clamp(x, *sorted([eps, 1 - eps])) if eps >= 0 else x)


def identity(x: Array) -> Any:
    return x


def fill(x: Array, value: float) -> Any:
    return np.full(x.shape, value)


def convert(x: Array, dtype: DataType) -> Array:
    """x in the NumPy type of `dtype`, as the card's typecast gives it. Each integer type has a kernel of its own."""
    if dtype is DataType.UINT16:
        x = np.floor(np.clip(np.nan_to_num(x.astype(np.float64), nan=np.inf), 0, 65535) + 0.5)
    elif x.dtype.kind == "f" and not dtype.is_float:
        whole = np.trunc(x.astype(np.float64))
        if dtype is DataType.UINT32:
            x = np.clip(np.nan_to_num(whole, nan=np.inf), 0, 2**32 - 1)
        else:  # the low byte of the most negative int32 is 0
            x = np.where(np.abs(whole) < 2**31, whole, -(2**31)).astype(np.int32)
    return np.asarray(x).astype(dtype.numpy, copy=False)


def typecast(x: Array, source: float, target: float) -> Any:
    """Blocks are rounded only when the result is stored, since an element on its own has none."""
    dtype = DataType(int(target))
    return quantize(x, dtype) if dtype is DataType.BFLOAT16 else convert(x, dtype)


def frac(x: Array) -> Any:
    return x - np.trunc(x)


def round_to(x: Array, decimals: float = 0) -> Any:
    if not decimals and is_single(x):
        return np.rint(x)
    return wide(np.round)(x, int(max(-50, min(decimals, 100))))  # beyond these, a float32 rounds to zero or to itself


def bitwise_not(x: Array) -> Any:
    return ~x if are_integers(x) else (~x.astype(np.float32).view(np.uint32)).view(np.float32)


def on_bits(operator: Formula) -> Formula:
    """`operator` for operands that may hold whole numbers as floats, as an activation's parameter does."""
    return lambda a, b: operator(
        *(each if are_integers(each) else np.asarray(each).astype(np.int64) for each in (a, b))
    )


def against_zero(comparison: np.ufunc) -> Formula:
    return lambda x: comparison(x, 0)


@functools.lru_cache(maxsize=64)  # plans and tables are looked up by formula, so give the same one again
def swapped(formula: Formula) -> Formula:
    return lambda a, b: formula(b, a)


def floor_quotient(a: Array, b: Array) -> Any:
    return a // b if are_integers(a, b) else np.floor(np.divide(a, b))


def truncated_quotient(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if are_integers(a, b) else np.trunc(np.divide(a, b))


@step
def card_product(a: Array, b: Array) -> Any:
    """In bfloat16 the card makes 0 of anything times 0, which programs rely on when they scale a mask by -inf."""
    return np.where((a == 0) | (b == 0), 0, a * b)


@step
def card_quotient(a: Array, b: Array) -> Any:
    """In bfloat16 the card stores 0 / 0 as infinity."""
    return np.where((a == 0) & (b == 0), np.inf, a / b)


def power(base: Array, exponent: Any) -> Any:
    if not are_integers(base, exponent):
        if isinstance(exponent, int | float) and exponent in (1, 2, 3) and is_single(base):
            return math.prod([base] * int(exponent - 1), start=base)
        return _power(base, exponent)
    base, exponent = np.asarray(base, np.int64), np.asarray(exponent, np.int64)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, base ** np.abs(exponent))


def relu(x: Array) -> Any:
    return np.maximum(x, 0)


def relu_max(x: Array, upper_limit: float) -> Any:
    return np.maximum(np.minimum(x, upper_limit), 0)


def relu6(x: Array) -> Any:
    return relu_max(x, 6)


def clamp(x: Array, low: Any = -np.inf, high: Any = np.inf) -> Any:
    return np.minimum(np.maximum(x, low), high)


def hardtanh(x: Array, min_val: float = -1, max_val: float = 1) -> Any:
    return clamp(x, min_val, max_val)


def leaky_relu(x: Array, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


def threshold(x: Array, limit: float, value: float) -> Any:
    return np.where(x <= limit, value, x)


def choose(x: Array, if_true: Any, if_false: Any) -> Any:
    return np.where(x, if_true, if_false)


def hardshrink(x: Array, lambd: float = 0.5) -> Any:
    return np.where(np.abs(x) <= lambd, 0, x)


@single
def softshrink(x: Array, lambd: float = 0.5) -> Any:
    return np.where(np.abs(x) <= lambd, 0, x - np.copysign(lambd, x))


@wide
def tanhshrink(x: Array) -> Any:
    return np.where(np.abs(x) < 1e-3, x**3 * (1 / 3 - 2 / 15 * x * x), x - np.tanh(x))


@single
@step
def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


@single
def log_sigmoid(x: Array) -> Any:
    return np.minimum(x, -0.0) - log1p(exp(-abs(x)))


@single
def hardsigmoid(x: Array) -> Any:
    return clamp(x + 3, 0, 6) / 6


@single
def softsign(x: Array) -> Any:
    return x / (1 + np.abs(x))


@single
def softplus(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return np.where(x * beta > threshold, x, (relu(x * beta) + log1p(exp(-abs(x * beta)))) / beta)


@single
@step
def gelu(x: Array) -> Any:
    return x / 2 * special.erfc(x * -math.sqrt(0.5))


@single
def gelu_tanh(x: Array) -> Any:
    return x * sigmoid(x * multiply_add(x * x, 0.044715 * _GELU_SCALE, _GELU_SCALE))


@single
def softcap(x: Array, beta: float) -> Any:
    return beta * tanh(x / beta)


@single
@step
def silu(x: Array) -> Any:
    return x / (1 + np.exp(-x))


@single
@step
def sigmoid_slope(x: Array) -> Any:
    return sigmoid(x) * sigmoid(-x)


@single
@step
def tanh_slope(x: Array) -> Any:
    return 1 / np.cosh(x) ** 2


@single
@step
def silu_slope(x: Array) -> Any:
    return sigmoid(x) * (1 + x * sigmoid(-x))


@single
@step
def gelu_slope(x: Array) -> Any:
    return special.erfc(x * -math.sqrt(0.5)) / 2 + x * exp(-x * x / 2) / math.sqrt(2 * math.pi)


@single
def hardswish(x: Array) -> Any:
    return x * hardsigmoid(x)


@single
def mish(x: Array) -> Any:
    grown = exp(np.minimum(x, 20))
    top = grown * (grown + 2)
    return x * (top / (top + 2))


@single
def hardmish(x: Array) -> Any:
    return x * clamp(x / 2 + 1, 0, 1)


@single
def elu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * expm1(x))


@single
def celu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * expm1(x / alpha))


@single
def selu(x: Array, scale: float = 1.0507, alpha: float = 1.67326) -> Any:
    return scale * elu(x, alpha)


@wide
def xielu(x: Array, alpha_p: float = 0.8, alpha_n: float = 0.8) -> Any:
    return x * np.where(x > 0, 0.5 + alpha_p * x, 0.5 - alpha_n) + (x <= 0) * alpha_n * np.expm1(np.minimum(x, -1e-6))


@single
def affine(x: Array, factor: float, offset: float) -> Any:
    return multiply_add(x, factor, offset)


@wide
def horner(x: Array, *coefficients: float) -> Any:
    total = np.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total
