"""TT-NN's ways to name a function of one element, for ops that fuse one into their work."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self, TypeAlias

import attrs
import numpy as np

from opreg.api import cached_rule
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.rules import formulas as f
from opreg.ops.rules.checks import number
from opreg.ops.rules.mapping import Activation, Mode
from opreg.tensor import DataType, Enum


class UnaryOpType(Enum):
    """The functions of the card's vector unit. Those with no formula are not functions of one element's value."""

    formula: f.Formula | None

    def __new__(cls, code: int, formula: f.Formula | None = None) -> Self:
        member = object.__new__(cls)
        member._value_, member.formula = code, formula
        return member

    EXP = 0, f.exp
    RECIP = 1, f.reciprocal
    GELU = 2, f.gelu
    RELU = 3, f.relu
    SQRT = 4, f.sqrt
    SIGMOID = 5, f.sigmoid
    LOG = 6, f.log
    LOG1P = 7, f.log1p
    TANH = 8, f.tanh
    LOG2 = 9, f.log2
    LOG10 = 10, f.log10
    SIN = 11, f.sin
    COS = 12, f.cos
    COSH = 13, f.cosh
    SINH = 14, f.sinh
    ABS = 15, np.abs
    ABS_INT32 = 16, np.abs
    SIGN = 17, np.sign
    SQUARE = 18, np.square
    EQZ = 19, f.against_zero(np.equal)
    NEZ = 20, f.against_zero(np.not_equal)
    GTZ = 21, f.against_zero(np.greater)
    LTZ = 22, f.against_zero(np.less)
    GEZ = 23, f.against_zero(np.greater_equal)
    LEZ = 24, f.against_zero(np.less_equal)
    RELU_MAX = 25, f.relu_max
    RELU_MIN = 26, np.maximum
    POWER = 27, f.power
    POWER_ITERATIVE = 28, f.power
    LEAKY_RELU = 29, f.leaky_relu
    ELU = 30, f.elu
    EXP2 = 31, f.exp2
    HEAVISIDE = 32, np.heaviside
    EXPM1 = 33, f.expm1
    SIGNBIT = 34, np.signbit
    ASIN = 35, f.asin
    ACOS = 36, f.acos
    ACOSH = 37, f.acosh
    RSQRT = 38, f.rsqrt
    RELU6 = 39, f.relu6
    ATAN = 40, f.atan
    ASINH = 41, f.asinh
    ATANH = 42, f.atanh
    ERF = 43, f.erf
    ERFC = 44, f.erfc
    ISINF = 45, np.isinf
    ISPOSINF = 46, lambda x: x == np.inf
    ISNEGINF = 47, lambda x: x == -np.inf
    ISNAN = 48, np.isnan
    LOGICAL_NOT_UNARY = 49, np.logical_not
    ISFINITE = 50, np.isfinite
    ERFINV = 51, f.erfinv
    I0 = 52, f.i0
    I1 = 53, f.i1
    TAN = 54, f.tan
    RSUB = 55, f.swapped(np.subtract)
    RDIV = 56, f.swapped(np.divide)
    SILU = 57, f.silu
    SOFTPLUS = 58, f.softplus
    IDENTITY = 59, f.identity
    NEG = 60, np.negative
    ADD_UNARY_SFPU = 61, np.add
    SUB_UNARY_SFPU = 62, np.subtract
    MUL_UNARY_SFPU = 63, np.multiply
    DIV_UNARY_SFPU = 64, np.divide
    UNARY_NE = 65, np.not_equal
    UNARY_EQ = 66, np.equal
    UNARY_GT = 67, np.greater
    UNARY_LT = 68, np.less
    UNARY_GE = 69, np.greater_equal
    UNARY_LE = 70, np.less_equal
    TILED_PROD = 71, None
    TYPECAST = 72, f.typecast
    BITCAST = 73, None
    BITWISE_XOR = 74, f.on_bits(np.bitwise_xor)
    BITWISE_NOT = 75, f.bitwise_not
    BITWISE_AND = 76, f.on_bits(np.bitwise_and)
    BITWISE_OR = 77, f.on_bits(np.bitwise_or)
    RIGHT_SHIFT = 78, f.on_bits(np.right_shift)
    FLOOR = 79, np.floor
    CEIL = 80, np.ceil
    TRUNC = 81, np.trunc
    FRAC = 82, f.frac
    ROUND = 83, f.round_to
    LEFT_SHIFT = 84, f.on_bits(np.left_shift)
    REMAINDER = 85, np.remainder
    FMOD = 86, np.fmod
    DROPOUT = 87, None
    FILL = 88, f.fill
    PRELU_SFPU = 89, f.leaky_relu
    ZERO_POINT = 90, None
    ALT_COMPLEX_ROTATE90 = 91, None
    MISH = 92, f.mish
    HARDMISH = 93, f.hardmish
    MAXIMUM = 94, np.maximum
    MINIMUM = 95, np.minimum
    TANHSHRINK = 96, f.tanhshrink
    THRESHOLD = 97, f.threshold
    SOFTSHRINK = 98, f.softshrink
    HARDSHRINK = 99, f.hardshrink
    HARDTANH = 100, f.hardtanh
    HARDSIGMOID = 101, f.hardsigmoid
    HARDSWISH = 102, f.hardswish
    WHERE_TSS = 103, f.choose
    SOFTSIGN = 104, f.softsign
    CELU = 105, f.celu
    CLAMP_TSS = 106, f.clamp
    SELU = 107, f.selu
    RPOW = 108, f.swapped(f.power)
    CBRT = 109, f.cbrt
    LOGSIGMOID = 110, f.log_sigmoid
    LOGIT = 111, f.logit
    XIELU = 112, f.xielu
    LGAMMA = 113, f.lgamma
    DIGAMMA = 114, f.digamma
    POLYGAMMA = 115, f.polygamma
    GELU_TANH = 116, f.gelu_tanh
    MAC_TSS = 117, f.affine
    SOFTCAP = 118, f.softcap


class BinaryOpType(Enum):
    """TT-NN's names for the card's functions of two operands. As there, no op takes one as an argument."""

    (
        ADD, SUB, MUL, GT, LT, LE, GE, EQ, NE, SQUARED_DIFFERENCE, BIAS_GELU, LOGADDEXP, LOGICAL_AND, LOGICAL_OR,
        LOGICAL_XOR, LDEXP, LOGADDEXP2, DIV, DIV_FLOOR, DIV_TRUNC, REMAINDER, FMOD, RSUB, POWER, BITWISE_XOR,
        BITWISE_AND, BITWISE_OR, LEFT_SHIFT, RIGHT_SHIFT, LOGICAL_RIGHT_SHIFT, QUANT, REQUANT, DEQUANT, MAXIMUM,
        MINIMUM, GCD, LCM, ADDALPHA, SUBALPHA, XLOGY, HYPOT, ATAN2, WHERE_TST, WHERE_TTS,
    ) = range(44)  # fmt: skip


class GeluVariant(Enum):
    """Which GELU an op computes. `FastLut` is a rougher form of `Accurate`, and differs only in card arithmetic."""

    Accurate = 0
    FastLut = 1
    Tanh = 2


def is_tanh(variant: GeluVariant) -> bool:
    if not isinstance(variant, GeluVariant):
        raise ArgumentTypeError(f"variant must be a ttnn.GeluVariant, got {variant!r}")
    return variant is GeluVariant.Tanh


def nonzero(value: object, name: str) -> float:
    """As `number`, for a divisor."""
    if not (checked := number(value, name)):
        raise OpError(f"{name} is {checked}, and must not be zero")
    return checked


def with_parameters(formula: f.Formula, /, **parameters: object) -> Activation:
    """`formula` with these numbers, in order. Their names are for the error if one is no number."""
    return Activation.of(formula, *map(number, parameters.values(), parameters))


@attrs.frozen(init=False)
class UnaryWithParam:
    """A `UnaryOpType` with its parameters, as in `UnaryWithParam(UnaryOpType.LEAKY_RELU, 0.1)`."""

    op_type: UnaryOpType
    params: tuple[float, ...] = attrs.field(eq=repr)

    def __init__(self, op_type: UnaryOpType | UnaryWithParam | Sequence[Any], *params: float) -> None:
        if isinstance(op_type, UnaryWithParam):
            op_type = (op_type.op_type, *op_type.params)
        if isinstance(op_type, tuple | list) and op_type:
            op_type, params = op_type[0], (*op_type[1:], *params)
        if not isinstance(op_type, UnaryOpType):
            raise ArgumentTypeError(f"an activation must name a ttnn.UnaryOpType, got {op_type!r}")
        self.__attrs_init__(op_type, tuple(number(each, f"a parameter of {op_type.name}") for each in params))


ActivationLike: TypeAlias = str | UnaryOpType | UnaryWithParam | Sequence[Any] | None
_NONE = Activation()
_MODE_FLAGS = 2  # after its own parameters, a function may be given these to choose one of the card's approximations
_FAST_UNLESS_TOLD = (UnaryOpType.GELU, UnaryOpType.ERF, UnaryOpType.POWER)


def fused_activation(activation: ActivationLike) -> Activation:
    """The hashable array function that `activation` names, which is false if it names none.

    It takes a name such as `"gelu"`, a `UnaryOpType`, a `UnaryWithParam`, a tuple such as `(UnaryOpType.GELU, True)`,
    or a list of these to apply in turn. Call the result as `function(array, output_dtype)`.
    """
    if activation is None:
        return _NONE
    if isinstance(activation, str | UnaryOpType | UnaryWithParam):
        return _single(activation)
    if not isinstance(activation, list | tuple):
        raise ArgumentTypeError(
            f"an activation must be a name, a UnaryOpType, a UnaryWithParam or a list of them, got {activation!r}"
        )
    if len(activation) > 1 and isinstance(activation[1], Real):
        return _single(UnaryWithParam(activation))
    return Activation(step for each in activation for step in fused_activation(each))


@cached_rule
def _single(activation: str | UnaryOpType | UnaryWithParam) -> Activation:
    chosen = string_to_unary_with_param(activation) if isinstance(activation, str) else UnaryWithParam(activation)
    name, formula, params = chosen.op_type.name, chosen.op_type.formula, chosen.params
    if formula is None:
        raise OpError(f"{name} is not a function of one element's value, so it cannot be an activation")
    fewest, most = f.parameters_of(formula)
    if not fewest <= len(params) <= most + _MODE_FLAGS:
        raise OpError(f"the activation {name} takes {most} parameter{'s' * (most != 1)}, got {len(params)}")
    if formula is f.typecast and params[1] not in [dtype.value for dtype in DataType]:
        raise OpError(f"the parameters of TYPECAST must be the `value` of two DataTypes, got {list(params)}")
    flags = params[most + (formula is f.sigmoid) :]  # a sigmoid's first says which part of a tile to work on
    default = Mode.FAST_UNASKED if chosen.op_type in _FAST_UNLESS_TOLD else Mode.ACCURATE
    return Activation.of(formula, *params[:most], mode=Mode(bool(flags[0])) if flags else default)


def string_to_unary_with_param(name: str) -> UnaryWithParam:
    """The activation that a name such as `"gelu"` stands for. As in TT-NN, `"exp"` is the approximate one."""
    op_type, is_fast = _named(name), name.endswith("_approx") or name == "exp"
    if op_type is UnaryOpType.SIGMOID:
        return UnaryWithParam(op_type, 4.0, float(is_fast))
    has_flag = op_type in (UnaryOpType.GELU, UnaryOpType.EXP, UnaryOpType.TANH, UnaryOpType.ERF, UnaryOpType.MISH)
    return UnaryWithParam(op_type, *[float(is_fast)] * has_flag)


def _named(name: str) -> UnaryOpType:
    known = {
        member.name.lower(): member
        for member in UnaryOpType
        if member.formula is not None and not f.parameters_of(member.formula)[0]
    }
    if name.removesuffix("_approx") not in known:
        raise OpError(f"there is no activation named {name!r}; the names are {', '.join(sorted(known))}")
    return known[name.removesuffix("_approx")]
