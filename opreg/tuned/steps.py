"""The steps that a fused formula is made of, as vector code. These functions run once, to write LLVM instructions.

A step that NumPy has under the same name gives NumPy's bits if it is exact. The rest call no library function for
ordinary arguments, and are about as accurate as PyTorch's: `tests/tuned/test_steps.py` has each one's bound, for a
processor that multiplies and adds with one rounding. On others the far tails of `erfc` and `gelu` lose two digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from opreg.tuned.jit import call
from opreg.tuned.lanes import LANES

_SINGLE, _DOUBLE, _WORD, _LONG = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_LN2, _INF = math.log(2), math.inf
_HEADROOM = 48  # bits by which a tiny power of e is kept larger until its last product, which may then be denormal


def _operator(on_floats: str, on_integers: str, swapped: bool = False) -> Callable[[Vector, Any], Vector]:
    def emit(self: Vector, other: Any) -> Vector:
        operands = self.value, self.like(other).value
        name = on_integers if isinstance(self.kind, ir.IntType) else on_floats
        return Vector(self.builder, getattr(self.builder, name)(*operands[:: -1 if swapped else 1]))

    return emit


def _comparison(symbol: str) -> Callable[[Vector, Any], Any]:
    def emit(self: Vector, other: Any) -> Vector:
        compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return Vector(self.builder, compare(symbol, self.value, self.like(other).value))

    return emit


class Vector:
    """Sixteen floats, integers or truths. Its operators write instructions, and a number stands for itself in each."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value, self.kind = builder, value, value.type.element

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swapped=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __eq__, __ne__, __lt__ = _comparison("=="), _comparison("!="), _comparison("<")
    __le__, __gt__, __ge__ = _comparison("<="), _comparison(">"), _comparison(">=")

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Vector:
        return self.call("fabs")

    def like(self, other: Any) -> Vector:
        return other if isinstance(other, Vector) else Vector(self.builder, self.value.type([other] * LANES))

    def call(self, name: str, *others: Any) -> Vector:
        """One of LLVM's functions of floats."""
        operands, name = [self.like(each).value for each in (self, *others)], f"llvm.{name}.v{LANES}"
        return Vector(self.builder, call(self.builder, name + self.kind.intrinsic_name, self.value.type, operands))

    def cast(self, how: str, kind: Any) -> Vector:
        return Vector(self.builder, getattr(self.builder, how)(self.value, ir.VectorType(kind, LANES)))

    @property
    def bits(self) -> Vector:
        return self.cast("bitcast", _WORD if self.kind == _SINGLE else _LONG)

    @property
    def floats(self) -> Vector:
        """The floats that have these bits."""
        return self.cast("bitcast", _SINGLE if self.kind == _WORD else _DOUBLE)

    @property
    def wide(self) -> Vector:
        return self.cast("fpext", _DOUBLE)

    @property
    def single(self) -> Vector:
        """As float32. A truth is 1 or 0."""
        return self.cast("uitofp" if isinstance(self.kind, ir.IntType) else "fptrunc", _SINGLE)


def _where(truths: Vector, a: Any, b: Any) -> Vector:
    like = (a if isinstance(a, Vector) else b).like
    return Vector(truths.builder, truths.builder.select(truths.value, like(a).value, like(b).value))


def _unless(truths: Vector, rare: Callable[[], Vector], usual: Vector) -> Vector:
    """`_where`, for values that are too dear to compute when no lane wants them."""
    builder, before = truths.builder, truths.builder.block
    with builder.if_then(call(builder, f"llvm.vector.reduce.or.v{LANES}i1", truths.kind, [truths.value]), likely=False):
        mended, inside = _where(truths, rare(), usual), builder.block
    result = builder.phi(usual.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(mended.value, inside)
    return Vector(builder, result)


def _at_most(x: Vector, limit: float) -> Vector:
    return _where(x > limit, limit, x)


def _at_least(x: Vector, limit: float) -> Vector:
    return _where(x < limit, limit, x)


def _fma(a: Vector, b: Any, c: Any) -> Vector:
    return a.call("fmuladd", b, c)


def _fitted(function: Callable[[float], float], low: float, high: float, degree: int, x: Vector) -> Vector:
    """The polynomial in `x` that equals `function` at the Chebyshev points of a range."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    *lower, highest = series.convert(kind=np.polynomial.Polynomial).coef.tolist()
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = _fma(total, x, coefficient)
    return total


def _parts(number: float, bits: int = 12) -> tuple[float, float]:
    """A constant's first bits, whose products with small whole numbers are exact, and the rest of it."""
    fraction, exponent = math.frexp(number)
    high = math.ldexp(round(fraction * 2**bits), exponent - bits)
    return high, number - high


def _nearest(x: Vector, factor: float, offset: int = 0) -> tuple[Vector, Vector]:
    """The whole number nearest to `x * factor`, and an integer whose low bits are `offset` more than that."""
    magic = 1.5 * 2 ** (23 if x.kind == _SINGLE else 52) + offset
    shifted = _fma(x, factor, magic)
    return shifted - magic, shifted.bits


def _small_expm1(r: Vector, degree: int) -> Vector:
    return _fma(_fitted(lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.351, degree, r), r * r, r)


def _reduced(x: Vector, offset: int) -> tuple[Vector, Vector]:
    """`x` less a multiple of log(2), and that multiple as `_nearest` gives its bits."""
    (whole, bits), (high, low) = _nearest(x, 1 / _LN2, offset), _parts(_LN2)
    return _fma(whole, -low, _fma(whole, -high, x)), bits


def _raised(r: Vector, bits: Vector, degree: int = 4) -> Vector:
    """`e ** r`, times the power of two whose exponent field is in `bits`."""
    power = (bits << (23 if r.kind == _SINGLE else 52)).floats
    return _fma(_small_expm1(r, degree), power, power)


def _scaled(r: Vector, bits: Vector) -> Vector:
    """`e ** r * 2 ** (bits - 254)`. The power is in two halves, so that the result may be denormal or infinite."""
    half = bits >> 1
    return _raised(r, half) * (bits - half << 23).floats


def exp(x: Vector) -> Vector:
    return _scaled(*_reduced(_at_most(_at_least(x, -105), 89), 254))


def _decay(x: Vector) -> Vector:
    """`e ** x`, for `x` up to 0."""
    return _raised(*_reduced(_at_least(x, -105), 127 + _HEADROOM)) * 2.0**-_HEADROOM


def exp2(x: Vector) -> Vector:
    x = _at_most(_at_least(x, -151), 129)
    whole, bits = _nearest(x, 1, 254)
    return _scaled((x - whole) * _LN2, bits)


def expm1(x: Vector) -> Vector:
    r, bits = _reduced(_at_most(_at_least(x, -20), 89), 126)
    half = (bits << 23).floats
    return _where(abs(x) < 2**-25, x, _fma(_small_expm1(r, 5), half, half - 0.5) * 2)


def _wide_exp(x: Vector) -> Vector:
    """In float64, to eleven digits, where the result is near float32's range."""
    return _raised(*_reduced(_at_most(_at_least(x, -200), 200), 1023), degree=6)


def sinh(x: Vector) -> Vector:
    return _odd(x, lambda size: ((grown := _wide_exp(size)) - 1 / grown) * 0.5)


def cosh(x: Vector) -> Vector:
    grown = _wide_exp(x.wide)
    return ((grown + 1 / grown) * 0.5).single


def tanh(x: Vector) -> Vector:
    size, square = abs(x), x * x
    near = _fitted(lambda s: (math.tanh(s**0.5) / s**0.5 - 1) / s, 0, 0.49, 5, square)
    r, bits = _reduced(_at_most(size + size, 20), 127)
    power = (bits << 23).floats
    far = 1 - 2 / _fma(_small_expm1(r, 4), power, power + 1)
    return _where(size < 0.7, _fma(near * square, size, size), far).call("copysign", x)


def sigmoid(x: Vector) -> Vector:
    small = _decay(-abs(x))
    return _where(x < 0, small, 1) / (1 + small)


def silu(x: Vector) -> Vector:
    small = _decay(-abs(x))
    return _where(x < 0, x * small, x) / (1 + small)


def sigmoid_slope(x: Vector) -> Vector:
    small = _decay(-abs(x))
    return small / _fma(small, small + 2, 1)


def tanh_slope(x: Vector) -> Vector:
    return 4 * sigmoid_slope(x + x)


def silu_slope(x: Vector) -> Vector:
    small = _decay(-abs(x))
    large = 1 / (1 + small)
    return _where(x < 0, small * large, large) * _fma(x, _where(x < 0, large, small * large), 1)


def _split(x: Vector) -> tuple[Vector, Vector]:
    """`e` and `f`, such that a positive `x` is `2 ** e * (1 + f)` and `1 + f` is within a factor of √2 of 1."""
    is_tiny = x < 2**-126
    bits = _where(is_tiny, x * 2**23, x).bits
    exponent = bits - int(np.float32(0.5**0.5).view(np.int32)) >> 23
    whole = exponent.cast("sitofp", _SINGLE)
    return _where(is_tiny, whole - 23, whole), (bits - (exponent << 23)).floats - 1


def _at_ends(x: Vector, logarithm: Vector) -> Vector:
    ends = _where(x == 0, -_INF, _where(x < 0, math.nan, x))
    return _where((x > 0) & (x < _INF), logarithm, ends)


def _logarithm(x: Vector, base: float = math.e, extra: Vector | None = None) -> Vector:
    (e, f), (high, low) = _split(x), _parts(math.log(2, base))
    series = _fitted(lambda f: (math.log1p(f) - f + f * f / 2) / f**3, -0.293, 0.415, 8, f)
    tail = _fma(series, f, -0.5) * (f * f)
    if base == math.e:
        return _at_ends(x, _fma(e, high, f + _fma(e, low, tail if extra is None else tail + extra)))
    scale, rest = _parts(1 / math.log(base), 24)
    return _at_ends(x, _fma(e, high, _fma(f, scale, _fma(tail, scale, _fma(f, rest, e * low)))))


def log1p(x: Vector) -> Vector:
    rounded = 1 + x
    return _where(x == 0, x, _logarithm(rounded, extra=(x - (rounded - 1)) / rounded))


def _wide_log(x: Vector) -> Vector:
    """In float64, to eleven digits."""
    exponent = x.bits - int(np.float64(0.5**0.5).view(np.int64)) >> 52
    near_one = (x.bits - (exponent << 52)).floats
    s = (near_one - 1) / (near_one + 1)
    series = _fitted(lambda z: 2 * math.atanh(z**0.5) / z**0.5, 0, 0.0295, 5, s * s)
    return _at_ends(x, _fma(exponent.cast("trunc", _WORD).cast("sitofp", _DOUBLE), _LN2, s * series))


def _odd(x: Vector, function: Callable[[Vector], Vector]) -> Vector:
    """An odd function with a slope of 1 at 0, from one for float64s that are positive and not tiny."""
    return _where(abs(x) < 2**-12, x, function(abs(x).wide).single.call("copysign", x))


def _other_side(x: Vector) -> Vector:
    return _fma(x, -x, 1).call("sqrt")


def arccos(x: Vector) -> Vector:
    angle = _arctangent(_other_side(x.wide), abs(x).wide)
    return _where(x < 0, math.pi - angle, angle)


def power(x: Vector, y: Vector) -> Vector:
    size = abs(x)
    result = _wide_exp(_wide_log(size.wide) * y.wide).single
    is_fraction, half = y.call("trunc") != y, y * 0.5
    result = _where(half.call("trunc") != half, result.call("copysign", x), result)
    result = _where(is_fraction, _where((x < 0) & (x > -_INF), math.nan, abs(result)), result)
    return _where((y == 0) | (x == 1) | (size == 1) & (abs(y) == _INF), 1, result)


def _wave(x: Vector, name: str) -> Vector:
    """The sine or the cosine, in float64."""
    wide, (high, low) = x.wide, _parts(math.pi, 30)
    whole, bits = _nearest(wide if name == "sin" else wide + math.pi / 2, 1 / math.pi)
    turns = whole if name == "sin" else whole - 0.5
    r = _fma(turns, -(low + math.sin(math.pi)), _fma(turns, -high, wide))  # that sine is what `math.pi` lacks
    sine = r * _fitted(lambda s: math.sin(s**0.5) / s**0.5, 0, 2.47, 5, r * r)
    return _unless(abs(x) > 2**20, lambda: wide.call(name), (sine.bits ^ bits << 63).floats)


def _arctangent(top: Vector, bottom: Vector) -> Vector:
    """The angle of a point in the first quadrant, in float64."""
    is_steep = top > bottom
    ratio = _where(is_steep, bottom, top) / _where(is_steep, top, bottom)
    angle = ratio * _fitted(lambda s: math.atan(s**0.5) / s**0.5, 0, 1, 10, ratio * ratio)
    return _where(is_steep, math.pi / 2 - angle, angle)


def arctan2(y: Vector, x: Vector) -> Vector:
    is_tie = abs(x) == abs(y)  # which two zeros and two infinities are
    angle = _arctangent(_where(is_tie, (y != 0).single, abs(y)).wide, _where(is_tie, 1, abs(x)).wide)
    return _where(x.like(1).call("copysign", x) < 0, math.pi - angle, angle).single.call("copysign", y)


def hypot(a: Vector, b: Vector) -> Vector:
    return _where((abs(a) == _INF) | (abs(b) == _INF), _INF, _fma(a.wide, a.wide, b.wide * b.wide).call("sqrt").single)


def erf(x: Vector) -> Vector:
    size = _at_most(abs(x), 4)
    near = _fitted(lambda s: math.erf(s**0.5) / s**0.5 - 1, 0, 1, 6, x * x)
    r, bits = _reduced(_fitted(lambda a: math.log(math.erfc(a + 1)), 0, 3, 9, size - 1), 127)
    power = -(bits << 23).floats
    return _where(size < 1, _fma(near, size, size), _fma(_small_expm1(r, 4), power, 1 + power)).call("copysign", x)


def _tail(size: Vector, rate: float, is_wide: bool) -> tuple[Vector, Vector]:
    """`erfc(size * sqrt(rate)) / 2` as two factors, the second `exp(-rate * size ** 2)` with `_HEADROOM`."""

    def ratio(u: float) -> float:
        a = pivot * (1 / (u + 0.5) - 1) * rate**0.5
        return math.erfc(a) * math.exp(a * a) / (2 * u + 1) * 2.0**-_HEADROOM

    pivot, limit = 2.5 / rate**0.5, 10.3 / rate**0.5
    size = _at_most(size, limit)
    t = pivot / (pivot + (size.wide if is_wide else size))
    factor = t * _fitted(ratio, pivot / (pivot + limit) - 0.5, 0.5, 10 if is_wide else 8, t - 0.5)
    slope, (high, low) = size * -rate, _parts(_LN2)
    whole, bits = _nearest(slope * size, 1 / _LN2, 127 + _HEADROOM)
    return factor, _raised(_fma(whole, -low, _fma(slope, size, whole * -high)), bits)  # the square is never rounded


def erfc(x: Vector) -> Vector:
    factor, decay = _tail(abs(x), 1, is_wide=True)
    tail = factor * (decay + decay).wide
    return _where(x < 0, 2 - tail, tail).single


def gelu(x: Vector) -> Vector:
    factor, decay = _tail(abs(x), 0.5, is_wide=False)
    return x * _where(x < 0, factor * decay, 1 - factor * decay)


def gelu_slope(x: Vector) -> Vector:
    factor, decay = _tail(abs(x), 0.5, is_wide=False)
    size = _fma(x, 0, _at_most(abs(x), 15))  # NaN at infinity, as in PyTorch
    tail = _fma(size, -(2.0**-_HEADROOM) / math.sqrt(2 * math.pi), factor) * decay
    return _where(x < 0, tail, 1 - tail)


def bfloat16(x: Vector) -> Vector:
    """As `rounding.bfloat16`."""
    return (_where(x == x, x.bits + 0x7FFF + (x.bits >> 16 & 1), x.bits | 0x400000) & -0x10000).floats


STEPS: dict[str, Callable[..., Vector]] = {
    "positive": lambda x: x,
    "negative": lambda x: -x,
    "absolute": lambda x: abs(x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sqrt": lambda x: x.call("sqrt"),
    "floor": lambda x: x.call("floor"),
    "ceil": lambda x: x.call("ceil"),
    "trunc": lambda x: x.call("trunc"),
    "rint": lambda x: x.call("rint"),
    "sign": lambda x: _where(x > 0, 1, _where(x < 0, -1, _where(x == 0, 0, x))),
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "maximum": lambda a, b: _where((a > b) | (a != a), a, b),
    "minimum": lambda a, b: _where((a < b) | (a != a), a, b),
    "copysign": lambda a, b: a.call("copysign", b),
    "equal": lambda a, b: a == b,
    "not_equal": lambda a, b: a != b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "signbit": lambda x: x.like(1).call("copysign", x) < 0,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == _INF,
    "isfinite": lambda x: abs(x) < _INF,
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
    "where": lambda truth, a, b: _where(truth != 0, a, b),
    "card_product": lambda a, b: _where((a == 0) | (b == 0), 0, a * b),
    "card_quotient": lambda a, b: _where((a == 0) & (b == 0), _INF, a / b),
    "bfloat16": bfloat16,
}
EXACT = frozenset(STEPS)
STEPS |= {
    "multiply_add": lambda a, b, c: _fma(a, b, c),
    "log": lambda x: _logarithm(x),
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "sin": lambda x: _where(x == 0, x, _wave(x, "sin").single),
    "cos": lambda x: _wave(x, "cos").single,
    "tan": lambda x: _where(x == 0, x, (_wave(x, "sin") / _wave(x, "cos")).single),
    "arcsin": lambda x: _odd(x, lambda size: _arctangent(size, _other_side(size))),
    "arctan": lambda x: _odd(x, lambda size: _arctangent(size, size.like(1))),
    "arcsinh": lambda x: _odd(x, lambda size: _wide_log(size + _fma(size, size, 1).call("sqrt"))),
    "arccosh": lambda x: _where(x < 1, math.nan, _wide_log(x.wide + _fma(x.wide, x.wide, -1).call("sqrt"))),
    "arctanh": lambda x: _odd(x, lambda size: _wide_log((1 + size) / (1 - size)) * 0.5),
    "log_odds": lambda x: _wide_log(x.wide / (1 - x.wide)),
    **{each.__name__: each for each in (exp, exp2, expm1, log1p, power, sinh, cosh, tanh, arccos, arctan2, hypot)},
    **{each.__name__: each for each in (erf, erfc, sigmoid, silu, gelu)},
    **{each.__name__: each for each in (sigmoid_slope, tanh_slope, silu_slope, gelu_slope)},
}
