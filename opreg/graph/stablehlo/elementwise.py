"""Rules for ops that compute each element on its own. Their operands may be scalars, which broadcast.

A rule may leave its result in any dtype, and a narrow integer out of range: `wrapped` follows it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from opreg import ttir
from opreg.errors import OpError
from opreg.graph.stablehlo.program import BOOLEAN, ELEMENTS, Element
from opreg.graph.stablehlo.sites import Rule, Site, cast, choose, wrapped
from opreg.tensor import DataType, Tensor

_INT32, _FLOAT32 = DataType.INT32, DataType.FLOAT32


def bits_of(x: Tensor, element: Element) -> Tensor:
    """The bits of each element, at the low end of an int32."""
    if element.name == "bf16":
        return cast(ttir.bitcast(x, DataType.UINT16), _INT32)
    if element.name == "f32":
        return ttir.bitcast(x, _INT32)
    return ttir.bitwise_and(x, 2**element.bits - 1) if element.is_narrow else cast(x, _INT32)


def from_bits(bits: Tensor, element: Element) -> Tensor:
    if element.name == "bf16":
        return ttir.bitcast(cast(ttir.bitwise_and(bits, 0xFFFF), DataType.UINT16), DataType.BFLOAT16)
    if element.name == "f32":
        return ttir.bitcast(bits, _FLOAT32)
    return wrapped(ttir.bitwise_and(bits, 1) if element is BOOLEAN else bits, element)


def in_total_order(x: Tensor) -> Tensor:
    """Integers that rank as floats do in their total order, where -0 is below 0, and a NaN lies beyond infinity."""
    if not x.dtype.is_float:
        return x
    bits = ttir.bitcast(cast(x, _FLOAT32), _INT32)
    return ttir.bitwise_xor(bits, ttir.bitwise_and(ttir.bitwise_right_shift(bits, 31), 2**31 - 1))


def converted(x: Tensor, source: Element, target: Element) -> Tensor:
    """A float that an integer type cannot hold gives the nearer end of its range, and NaN gives 0."""
    if source is target:
        return x
    if target is BOOLEAN:
        return cast(ttir.ne(x, 0), target.dtype)
    if not source.is_float or target.is_float:
        return cast(x, target.dtype)
    x, (low, high) = cast(x, _FLOAT32), target.bounds
    whole = cast(ttir.maximum(choose(ttir.eq(x, x), x, 0), low), target.dtype)
    return ttir.where(cast(ttir.ge(x, high + 1), whole.dtype), high, whole)


def _compare(site: Site, a: Tensor, b: Tensor) -> Tensor:
    if site("compare_type") == "TOTALORDER":
        a, b = in_total_order(a), in_total_order(b)
    compare: Callable[[Tensor, Tensor], Tensor] = getattr(ttir, site("comparison_direction").lower())
    return compare(a, b)


def _divide(site: Site, a: Tensor, b: Tensor) -> Tensor:
    """As in XLA, an integer over 0 has every bit set."""
    if site.element.is_float:
        return ttir.divide(a, b)
    if site.op.operands[1].number:
        return ttir.trunc_divide(a, b)
    return ttir.where(b, ttir.trunc_divide(a, ttir.where(b, b, 1)), ttir.bitwise_not(b))


def _remainder(site: Site, a: Tensor, b: Tensor) -> Tensor:
    """It has the sign of `a`. As in XLA, an integer over 0 leaves all of itself."""
    if site.element.is_float or site.op.operands[1].number:
        return ttir.fmod(a, b)
    return ttir.where(b, ttir.fmod(a, ttir.where(b, b, 1)), a)


def _shift_right_arithmetic(site: Site, a: Tensor, b: Tensor) -> Tensor:
    signed = wrapped(a, ELEMENTS[f"i{site.element.bits}"]) if site.element.is_unsigned else a
    return ttir.bitwise_right_shift(signed, cast(b, _INT32))


def _count_ones(bits: Tensor) -> Tensor:
    """Add up the counts of neighbouring fields, whose width doubles at each step."""
    for width, mask in (1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF):
        bits = ttir.add(ttir.bitwise_and(bits, mask), ttir.bitwise_and(ttir.logical_right_shift(bits, width), mask))
    return bits


def _count_leading_zeros(site: Site, x: Tensor) -> Tensor:
    bits = bits_of(x, site.element)
    for width in 1, 2, 4, 8, 16:  # set every bit below the highest
        bits = ttir.bitwise_or(bits, ttir.logical_right_shift(bits, width))
    return ttir.add(ttir.neg(_count_ones(bits)), site.element.bits)


def _round_away(x: Tensor) -> Tensor:
    whole = ttir.trunc(x)
    return ttir.where(ttir.ge(ttir.abs(ttir.subtract(x, whole)), 0.5), ttir.add(whole, ttir.sign(x)), whole)


def _bessel_i1e(x: Tensor) -> Tensor:
    """`i1(x) / exp(|x|)`. Before either overflows, the first terms of its series in `1 / x` take over."""
    size = ttir.abs(x := cast(x, _FLOAT32))
    inverse = ttir.reciprocal(size)
    series = ttir.add(ttir.multiply(inverse, ttir.add(ttir.multiply(inverse, -15 / 128), -3 / 8)), 1)
    far = ttir.multiply(ttir.multiply(series, ttir.sign(x)), ttir.rsqrt(ttir.multiply(size, math.tau)))
    return ttir.where(ttir.gt(size, 64), far, ttir.divide(ttir.i1(x), ttir.exp(size)))


def _polygamma(site: Site, _: Tensor, x: Tensor) -> Tensor:
    order = site.op.operands[0].number
    if order is None or order % 1:
        raise OpError("its order must be one whole number, and a constant")
    return ttir.polygamma(x, int(order)) if order else ttir.digamma(x)


def _reduce_precision(site: Site, x: Tensor) -> Tensor:
    """Round to so many bits of mantissa, ties to even. What the exponent cannot reach becomes 0 or infinite."""
    exponent, dropped = site("exponent_bits"), 23 - site("mantissa_bits")
    if exponent >= 8 and dropped <= 32 - site.element.bits:
        return x
    y = x = cast(x, _FLOAT32)
    if dropped > 0:
        bits = ttir.bitcast(x, _INT32)
        half = ttir.add(ttir.bitwise_and(ttir.bitwise_right_shift(bits, dropped), 1), 2 ** (dropped - 1) - 1)
        y = ttir.bitcast(ttir.bitwise_and(ttir.add(bits, half), -(2**dropped)), _FLOAT32)
    if exponent < 8:
        bias = 2 ** (exponent - 1) - 1
        y = ttir.where(ttir.ge(ttir.abs(y), 2.0 ** (bias + 1)), ttir.multiply(y, math.inf), y)
        y = ttir.where(ttir.lt(ttir.abs(y), 2.0 ** (1 - bias)), ttir.multiply(y, 0.0), y)
    return ttir.where(ttir.eq(x, x), y, x)


def _bitcast_convert(site: Site, x: Tensor) -> Tensor:
    """Between types of two widths, the narrower has a last dimension of parts, with the lowest bits first."""
    source, target = site.op.operands[0].kind.element, site.element
    bits, (narrow, wide) = bits_of(x, source), sorted((source.bits, target.bits))
    if narrow != wide and not site.op.operands[0].kind.dims and x.spec.dims:
        raise OpError("inside a region, both types must have one width")
    if source.bits > target.bits:
        bits = ttir.logical_right_shift(ttir.reshape(bits, (*bits.shape, 1)), site.indices(range(0, wide, narrow)))
    elif source.bits < target.bits:
        bits = ttir.sum(ttir.bitwise_left_shift(bits, site.indices(range(0, wide, narrow))), -1)
    return from_bits(bits, target)


def _plain(function: Callable[..., Tensor], on_booleans: Callable[..., Tensor] | None = None) -> Rule:
    return lambda site, *operands: (on_booleans if on_booleans and site.is_boolean else function)(*operands)


_SAME_NAME = "abs atan2 cbrt ceil floor log maximum minimum multiply rsqrt sqrt subtract tan tanh"
_SAME_NAME_IN_CHLO = "acos acosh asin asinh atan atanh cosh digamma erf erfc lgamma sinh tan"
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{f"stablehlo.{name}": getattr(ttir, name) for name in _SAME_NAME.split()},
    **{f"chlo.{name}": getattr(ttir, name) for name in _SAME_NAME_IN_CHLO.split()},
    "stablehlo.clamp": lambda low, x, high: ttir.minimum(ttir.maximum(x, low), high),
    "stablehlo.cosine": ttir.cos,
    "stablehlo.exponential": ttir.exp,
    "stablehlo.exponential_minus_one": ttir.expm1,
    "stablehlo.is_finite": ttir.isfinite,
    "stablehlo.log_plus_one": ttir.log1p,
    "stablehlo.logistic": ttir.sigmoid,
    "stablehlo.negate": ttir.neg,
    "stablehlo.power": ttir.pow,
    "stablehlo.round_nearest_afz": _round_away,
    "stablehlo.round_nearest_even": ttir.round,
    "stablehlo.select": choose,
    "stablehlo.shift_left": ttir.bitwise_left_shift,
    "stablehlo.sign": lambda x: ttir.where(x, ttir.sign(x), x),  # which keeps -0
    "stablehlo.sine": ttir.sin,
    "chlo.bessel_i1e": _bessel_i1e,
    "chlo.erf_inv": ttir.erfinv,
    "chlo.is_inf": lambda x: ttir.eq(ttir.abs(x), math.inf),
    "chlo.is_neg_inf": functools.partial(ttir.eq, b=-math.inf),
    "chlo.is_pos_inf": functools.partial(ttir.eq, b=math.inf),
    "chlo.next_after": ttir.nextafter,
    "chlo.square": lambda x: ttir.multiply(x, x),
}
RULES: dict[str, Rule] = {
    **{name: _plain(function) for name, function in _FUNCTIONS.items()},
    "stablehlo.add": _plain(ttir.add, on_booleans=ttir.maximum),
    "stablehlo.and": _plain(ttir.bitwise_and, on_booleans=ttir.minimum),
    "stablehlo.not": _plain(ttir.bitwise_not, on_booleans=lambda x: ttir.eq(x, 0)),
    "stablehlo.or": _plain(ttir.bitwise_or, on_booleans=ttir.maximum),
    "stablehlo.xor": _plain(ttir.bitwise_xor, on_booleans=ttir.ne),
    "chlo.polygamma": _polygamma,
    "stablehlo.bitcast_convert": _bitcast_convert,
    "stablehlo.compare": _compare,
    "stablehlo.convert": lambda site, x: converted(x, site.op.operands[0].kind.element, site.element),
    "stablehlo.count_leading_zeros": _count_leading_zeros,
    "stablehlo.divide": _divide,
    "stablehlo.map": lambda site, *operands: site.apply(0, *operands),
    "stablehlo.popcnt": lambda site, x: _count_ones(bits_of(x, site.element)),
    "stablehlo.reduce_precision": _reduce_precision,
    "stablehlo.remainder": _remainder,
    "stablehlo.shift_right_arithmetic": _shift_right_arithmetic,
    "stablehlo.shift_right_logical": lambda site, a, b: ttir.logical_right_shift(
        bits_of(a, site.element), cast(b, _INT32)
    ),
}
