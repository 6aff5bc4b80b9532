"""Elementwise ops."""

# ruff: noqa: I001, RUF022
from opreg.ops.eltwise.activations import UnaryOpType, UnaryWithParam
from opreg.ops.eltwise.arithmetic import (
    add, add_, addalpha, div, div_, div_no_nan, divide, divide_, floor_div, mul, mul_, multiply, multiply_, pow, rsub,
    rsub_, sub, sub_, subalpha, subtract, subtract_,
)  # fmt: skip
from opreg.ops.eltwise.binary import (
    atan2, bias_gelu, bias_gelu_, bitwise_and, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, eq,
    eq_, fmod, gcd, ge, ge_, gt, gt_, hypot, isclose, lcm, ldexp, ldexp_, le, le_, logaddexp, logaddexp2, logaddexp2_,
    logaddexp_, logical_and, logical_and_, logical_left_shift, logical_or, logical_or_, logical_right_shift,
    logical_xor, logical_xor_, lt, lt_, maximum, minimum, ne, ne_, nextafter, prelu, remainder, squared_difference,
    squared_difference_, xlogy,
)  # fmt: skip
from opreg.ops.eltwise.casts import bitcast, typecast
from opreg.ops.eltwise.parametric import (
    SigmoidMode, celu, elu, fill, hardshrink, hardtanh, heaviside, leaky_relu, logical_not_, logit, plus_one, polygamma,
    polyval, rdiv, relu_max, relu_min, round, rpow, selu, sigmoid, sigmoid_accurate, softplus, softshrink, threshold,
    unary_chain, xielu,
)  # fmt: skip
from opreg.ops.eltwise.ternary import addcdiv, addcmul, clamp, clip, lerp, mac, where
from opreg.ops.eltwise.unary import (
    abs, acos, acosh, asin, asinh, atan, atanh, bitwise_not, cbrt, ceil, cos, cosh, deg2rad, digamma, eqz, erf, erfc,
    erfinv, exp, exp2, expm1, floor, frac, gelu, gez, gtz, hardmish, hardsigmoid, hardswish, i0, i1, identity, isfinite,
    isinf, isnan, isneginf, isposinf, lez, lgamma, log, log10, log1p, log2, log_sigmoid, logical_not, ltz, mish,
    multigammaln, neg, nez, rad2deg, reciprocal, relu, relu6, rsqrt, sign, signbit, silu, sin, sinh, softsign, sqrt,
    square, swish, tan, tanh, tanhshrink, trunc,
)  # fmt: skip

__all__ = [
    "SigmoidMode", "UnaryOpType", "UnaryWithParam", "abs", "acos", "acosh", "add", "add_", "addalpha", "addcdiv",
    "addcmul", "asin", "asinh", "atan", "atan2", "atanh", "bias_gelu", "bias_gelu_", "bitcast", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "celu",
    "clamp", "clip", "cos", "cosh", "deg2rad", "digamma", "div", "div_", "div_no_nan", "divide", "divide_", "elu", "eq",
    "eq_", "eqz", "erf", "erfc", "erfinv", "exp", "exp2", "expm1", "fill", "floor", "floor_div", "fmod", "frac", "gcd",
    "ge", "ge_", "gelu", "gez", "gt", "gt_", "gtz", "hardmish", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "heaviside", "hypot", "i0", "i1", "identity", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "lcm", "ldexp", "ldexp_", "le", "le_", "leaky_relu", "lerp", "lez", "lgamma", "log", "log10", "log1p", "log2",
    "log_sigmoid", "logaddexp", "logaddexp2", "logaddexp2_", "logaddexp_", "logical_and", "logical_and_",
    "logical_left_shift", "logical_not", "logical_not_", "logical_or", "logical_or_", "logical_right_shift",
    "logical_xor", "logical_xor_", "logit", "lt", "lt_", "ltz", "mac", "maximum", "minimum", "mish", "mul", "mul_",
    "multigammaln", "multiply", "multiply_", "ne", "ne_", "neg", "nextafter", "nez", "plus_one", "polygamma", "polyval",
    "pow", "prelu", "rad2deg", "rdiv", "reciprocal", "relu", "relu6", "relu_max", "relu_min", "remainder", "round",
    "rpow", "rsqrt", "rsub", "rsub_", "selu", "sigmoid", "sigmoid_accurate", "sign", "signbit", "silu", "sin", "sinh",
    "softplus", "softshrink", "softsign", "sqrt", "square", "squared_difference", "squared_difference_", "sub", "sub_",
    "subalpha", "subtract", "subtract_", "swish", "tan", "tanh", "tanhshrink", "threshold", "trunc", "typecast",
    "unary_chain", "where", "xielu", "xlogy",
]  # fmt: skip
