"""Ops of one tensor and nothing else."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Unpack

import numpy as np

from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.builders import EltwiseUnary
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.keywords import UnaryKeywords
from opreg.ops.eltwise.references import exact
from opreg.ops.rules import checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import GeluVariant, is_tanh
from opreg.ops.rules.mapping import Activation, Mode
from opreg.ops.rules.members import typed_as
from opreg.tensor import CoreRangeSet, DataType, MemoryConfig, Tensor

ALL_BUT_UINT8 = tuple(dtype for dtype in DataType if dtype is not DataType.UINT8)


class CardUnary(EltwiseUnary):
    """A unary op as the card has it."""

    fuses = True


class Approximable(CardUnary):
    """A function that the card also has a rougher form of."""

    @functools.cached_property
    def _fast(self) -> Activation:
        return Activation.of(self.function, mode=Mode.FAST)

    def call(
        self,
        input_tensor: Tensor,
        *,
        fast_and_approximate_mode: bool = False,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        sub_core_grids: CoreRangeSet | None = None,
    ) -> Tensor:
        """`fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint."""
        checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        activation = self._fast if fast_and_approximate_mode else self._activation
        return self.map(activation, input_tensor, memory_config, output_tensor, sub_core_grids)

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...


identity = CardUnary("ttnn.identity", f.identity, golden=lambda x: +x, doc="A copy.")
abs = CardUnary("ttnn.abs", np.abs, golden=lambda x: np.where(x < 0, -x, x), doc="The absolute value.")
neg = CardUnary("ttnn.neg", np.negative, golden=lambda x: 0 - x, doc="-x.")
sign = CardUnary("ttnn.sign", np.sign, golden=ref.sign, doc="-1, 0 or 1, as x is negative, zero or positive.")
signbit = CardUnary(
    "ttnn.signbit",
    np.signbit,
    golden=lambda x: np.copysign(1, x) < 0,
    doc="1 where the sign bit is set, as in -0.0, and 0 elsewhere.",
)
square = CardUnary("ttnn.square", np.square, golden=lambda x: x * x, doc="x * x.")
reciprocal = CardUnary("ttnn.reciprocal", f.reciprocal, golden=lambda x: 1 / x, doc="1 / x.")
sqrt = Approximable("ttnn.sqrt", f.sqrt, golden=np.sqrt, doc="The square root.")
rsqrt = Approximable("ttnn.rsqrt", f.rsqrt, golden=lambda x: np.sqrt(x) ** -1, doc="1 / sqrt(x).")
cbrt = CardUnary(
    "ttnn.cbrt", f.cbrt, golden=lambda x: np.copysign(np.fabs(exact(x)) ** (1 / 3), x), doc="The cube root."
)

floor = CardUnary("ttnn.floor", np.floor, golden=ref.floor, doc="The nearest whole number below.")
ceil = CardUnary("ttnn.ceil", np.ceil, golden=lambda x: -ref.floor(-x), doc="The nearest whole number above.")
trunc = CardUnary(
    "ttnn.trunc",
    np.trunc,
    golden=lambda x: np.where(x < 0, -ref.floor(-x), ref.floor(x)),
    doc="The nearest whole number towards zero.",
)
frac = CardUnary("ttnn.frac", f.frac, golden=lambda x: np.fmod(x, 1), doc="x - trunc(x).")

exp = Approximable("ttnn.exp", f.exp, golden=np.exp, doc="e ** x.")
exp2 = CardUnary("ttnn.exp2", f.exp2, golden=np.exp2, doc="2 ** x.")
expm1 = CardUnary("ttnn.expm1", f.expm1, golden=np.expm1, doc="e ** x - 1.")
log = Approximable("ttnn.log", f.log, golden=np.log, doc="The natural logarithm.")
log2 = Approximable("ttnn.log2", f.log2, golden=np.log2, doc="The logarithm to base 2.")
log10 = Approximable("ttnn.log10", f.log10, golden=np.log10, doc="The logarithm to base 10.")
log1p = Approximable("ttnn.log1p", f.log1p, golden=np.log1p, doc="log(1 + x).")

sin = CardUnary("ttnn.sin", f.sin, golden=np.sin, doc="The sine.")
cos = CardUnary("ttnn.cos", f.cos, golden=np.cos, doc="The cosine.")
tan = CardUnary("ttnn.tan", f.tan, golden=np.tan, doc="The tangent.")
asin = CardUnary("ttnn.asin", f.asin, golden=np.arcsin, doc="The inverse sine.")
acos = CardUnary("ttnn.acos", f.acos, golden=np.arccos, doc="The inverse cosine.")
atan = CardUnary("ttnn.atan", f.atan, golden=np.arctan, doc="The inverse tangent.")
sinh = CardUnary("ttnn.sinh", f.sinh, golden=np.sinh, doc="The hyperbolic sine.")
cosh = CardUnary("ttnn.cosh", f.cosh, golden=np.cosh, doc="The hyperbolic cosine.")
tanh = Approximable("ttnn.tanh", f.tanh, golden=np.tanh, doc="The hyperbolic tangent.")
asinh = CardUnary("ttnn.asinh", f.asinh, golden=np.arcsinh, doc="The inverse hyperbolic sine.")
acosh = CardUnary("ttnn.acosh", f.acosh, golden=np.arccosh, doc="The inverse hyperbolic cosine.")
atanh = CardUnary("ttnn.atanh", f.atanh, golden=np.arctanh, doc="The inverse hyperbolic tangent.")
deg2rad = CardUnary(
    "ttnn.deg2rad",
    f.single(lambda x: x * (np.pi / 180)),
    golden=lambda x: x * (np.pi / 180),
    doc="To radians.",
    on_card="a * 1",
)
rad2deg = CardUnary(
    "ttnn.rad2deg",
    f.single(lambda x: x * (180 / np.pi)),
    golden=lambda x: x * (180 / np.pi),
    doc="To degrees.",
    on_card="a * 1",
)

erf = Approximable("ttnn.erf", f.erf, golden=ref.erf, doc="The error function.")
erfc = Approximable("ttnn.erfc", f.erfc, golden=ref.erfc, doc="1 - erf(x).")
erfinv = CardUnary("ttnn.erfinv", f.erfinv, golden=ref.erfinv, doc="The inverse of erf.")
i0 = CardUnary("ttnn.i0", f.i0, golden=lambda x: ref.bessel(x, 0), doc="The modified Bessel function of order 0.")
i1 = CardUnary("ttnn.i1", f.i1, golden=lambda x: ref.bessel(x, 1), doc="The modified Bessel function of order 1.")
digamma = CardUnary("ttnn.digamma", f.digamma, golden=ref.polygamma, doc="The derivative of lgamma.")
lgamma = CardUnary(
    "ttnn.lgamma", f.lgamma, dtypes=(DataType.BFLOAT16, DataType.FLOAT32), golden=ref.lgamma, doc="log |gamma(x)|."
)
# The card sums a series for each of the four logarithms, and mends it at 1 and 2.
_LGAMMA = (
    "y = x - 1; z = reciprocal(y + 1) * 1; s = z + 1; " + "z = reciprocal(y + 1) * 1; s = s + z; " * 5
    + "del z; t = y + 1; u = log(t); v = log(s); r = (y + 1) * u + 1; del y, s, u; r = r + v; del v; r = r - t; "
    + "r = where(x == 1, 0, r); r = where(x == 2, 0, r); del t; "
)  # fmt: skip
multigammaln = CardUnary(
    "ttnn.multigammaln",
    f.wide(lambda x: sum(f.lgamma(x - step / 2) for step in range(4)) + 3 * np.log(np.pi)),
    golden=lambda x: np.log(np.pi**3) + np.sum([ref.lgamma(exact(x) - half) for half in (0, 0.5, 1, 1.5)], axis=0),
    doc="The logarithm of the multivariate gamma function of dimension 4.",
    on_card=f"x = a; {_LGAMMA} total = r; " + f"x = a - 1; {_LGAMMA} total = total + r; del x, r; " * 3 + "total + 1",
)

relu = CardUnary("ttnn.relu", f.relu, golden=lambda x: np.where(x < 0, 0, x), doc="max(x, 0).")
relu6 = CardUnary("ttnn.relu6", f.relu6, golden=lambda x: np.clip(x, 0, 6), doc="x, kept between 0 and 6.")
silu = CardUnary("ttnn.silu", f.silu, golden=lambda x: x * ref.sigmoid(x), doc="x * sigmoid(x).")
swish = CardUnary("ttnn.swish", f.silu, golden=silu.golden, doc="x * sigmoid(x).")
mish = Approximable("ttnn.mish", f.mish, golden=lambda x: x * np.tanh(ref.softplus(x)), doc="x * tanh(softplus(x)).")
softsign = CardUnary("ttnn.softsign", f.softsign, golden=lambda x: x / (1 + np.fabs(x)), doc="x / (1 + |x|).")
tanhshrink = Approximable("ttnn.tanhshrink", f.tanhshrink, golden=ref.tanhshrink, doc="x - tanh(x).")
log_sigmoid = CardUnary(
    "ttnn.log_sigmoid", f.log_sigmoid, golden=lambda x: -ref.softplus(-exact(x)), doc="log(sigmoid(x))."
)
hardsigmoid = CardUnary(
    "ttnn.hardsigmoid", f.hardsigmoid, golden=lambda x: np.interp(x, [-3, 3], [0, 1]), doc="clamp(x / 6 + 0.5, 0, 1)."
)
hardswish = CardUnary(
    "ttnn.hardswish", f.hardswish, golden=lambda x: x * np.interp(x, [-3, 3], [0, 1]), doc="x * hardsigmoid(x)."
)
hardmish = CardUnary(
    "ttnn.hardmish", f.hardmish, golden=lambda x: x * np.interp(x, [-2, 0], [0, 1]), doc="x * clamp(x / 2 + 1, 0, 1)."
)

eqz = CardUnary("ttnn.eqz", f.against_zero(np.equal), golden=lambda x: x == 0, doc="x == 0, as 1 or 0.")
nez = CardUnary("ttnn.nez", f.against_zero(np.not_equal), golden=lambda x: x != 0, doc="x != 0, as 1 or 0.")
gtz = CardUnary("ttnn.gtz", f.against_zero(np.greater), golden=lambda x: x > 0, doc="x > 0, as 1 or 0.")
gez = CardUnary("ttnn.gez", f.against_zero(np.greater_equal), golden=lambda x: x >= 0, doc="x >= 0, as 1 or 0.")
ltz = CardUnary("ttnn.ltz", f.against_zero(np.less), golden=lambda x: x < 0, doc="x < 0, as 1 or 0.")
lez = CardUnary("ttnn.lez", f.against_zero(np.less_equal), golden=lambda x: x <= 0, doc="x <= 0, as 1 or 0.")
isnan = CardUnary("ttnn.isnan", np.isnan, golden=lambda x: x != x, doc="1 where x is NaN, and 0 elsewhere.")
isinf = CardUnary(
    "ttnn.isinf", np.isinf, golden=lambda x: np.fabs(x) == np.inf, doc="1 where x is infinite, and 0 elsewhere."
)
isfinite = CardUnary(
    "ttnn.isfinite",
    np.isfinite,
    golden=lambda x: np.fabs(x) < np.inf,
    doc="1 where x is neither infinite nor NaN, and 0 elsewhere.",
)
isposinf = CardUnary(
    "ttnn.isposinf", lambda x: x == np.inf, golden=lambda x: np.isposinf(x), doc="1 where x is +inf, and 0 elsewhere."
)
isneginf = CardUnary(
    "ttnn.isneginf", lambda x: x == -np.inf, golden=lambda x: np.isneginf(x), doc="1 where x is -inf, and 0 elsewhere."
)
logical_not = CardUnary(
    "ttnn.logical_not", np.logical_not, dtypes=ALL_BUT_UINT8, golden=lambda x: x == 0, doc="x == 0, as 1 or 0."
)
bitwise_not = CardUnary("ttnn.bitwise_not", f.bitwise_not, golden=ref.bitwise_not, doc="Every bit of x flipped.")

_GELU, _FAST_GELU, _GELU_TANH = Activation.of(f.gelu), Activation.of(f.gelu, mode=Mode.FAST), Activation.of(f.gelu_tanh)


@eltwise("ttnn.gelu", golden=ref.gelu)
def gelu(
    op: Eltwise,
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    variant: GeluVariant = GeluVariant.Accurate,
    **output: Unpack[UnaryKeywords],
) -> Tensor:
    """x times the normal distribution function of x, or that function's form in tanh if `variant` says so.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    is_fast = fast_and_approximate_mode or variant is GeluVariant.FastLut
    return op.map(_GELU_TANH if is_tanh(variant) else _FAST_GELU if is_fast else _GELU, input_tensor, **output)
