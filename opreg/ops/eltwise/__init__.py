"""Elementwise ops."""

# ruff: noqa: RUF022
from opreg.ops.eltwise.arithmetic import *
from opreg.ops.eltwise.binary import *
from opreg.ops.eltwise.casts import *
from opreg.ops.eltwise.complex import *
from opreg.ops.eltwise.gates import *
from opreg.ops.eltwise.losses import *
from opreg.ops.eltwise.parametric import *
from opreg.ops.eltwise.quantization import *
from opreg.ops.eltwise.rows import *
from opreg.ops.eltwise.ternary import *
from opreg.ops.eltwise.unary import *
from opreg.ops.rules.activations import BinaryOpType, GeluVariant, UnaryOpType, UnaryWithParam

__all__ = [
    "BcastOpDim", "BcastOpMath", "BinaryOpType", "GeluVariant", "LossReductionMode", "SigmoidMode", "UnaryOpType",
    "UnaryWithParam", "abs", "acos", "acosh", "add", "add_", "addalpha", "addcdiv", "addcmul", "alt_complex_rotate90",
    "angle", "asin", "asinh", "atan", "atan2", "atanh", "bcast", "bias_gelu", "bias_gelu_", "bitcast", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "celu",
    "clamp", "clamped_silu_glu", "clip", "complex_tensor", "conj", "cos", "cosh", "deg2rad", "dequantize", "digamma",
    "div", "div_", "div_no_nan", "divide", "divide_", "elu", "eq", "eq_", "eqz", "erf", "erfc", "erfinv", "exp", "exp2",
    "expm1", "fill", "floor", "floor_div", "fmod", "frac", "gcd", "ge", "ge_", "geglu", "gelu", "gez", "glu", "gt",
    "gt_", "gtz", "hardmish", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "heaviside", "hypot", "i0", "i1",
    "identity", "imag", "is_imag", "is_real", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "l1_loss", "lcm", "ldexp", "ldexp_", "le", "le_", "leaky_relu", "lerp", "lez", "lgamma", "log", "log10", "log1p",
    "log2", "log_sigmoid", "logaddexp", "logaddexp2", "logaddexp2_", "logaddexp_", "logical_and", "logical_and_",
    "logical_left_shift", "logical_not", "logical_not_", "logical_or", "logical_or_", "logical_right_shift",
    "logical_xor", "logical_xor_", "logit", "lt", "lt_", "ltz", "mac", "maximum", "minimum", "mish", "mse_loss", "mul",
    "mul_", "multigammaln", "multiply", "multiply_", "ne", "ne_", "neg", "nextafter", "nez", "plus_one",
    "polar", "polygamma", "polyval", "pow", "prelu", "quantize", "rad2deg", "rdiv", "real", "reciprocal", "reglu",
    "relu", "relu6", "relu_max", "relu_min", "remainder", "requantize", "round", "rpow", "rsqrt", "rsub", "rsub_",
    "selu", "sigmoid", "sigmoid_accurate", "sign", "signbit", "silu", "sin", "sinh", "situ_glu", "snake_beta",
    "softcap", "softplus", "softshrink", "softsign", "sqrt", "square", "squared_difference", "squared_difference_",
    "sub", "sub_", "subalpha", "subtract", "subtract_", "swiglu", "swish", "tan", "tanh", "tanhshrink", "threshold",
    "tril", "triu", "trunc", "typecast", "unary_chain", "where", "xielu", "xlogy",
]  # fmt: skip
