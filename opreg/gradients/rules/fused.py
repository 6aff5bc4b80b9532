"""An activation that an op fuses, as calls of the ops that have its functions."""

from __future__ import annotations

from collections.abc import Callable

from opreg.errors import OpError
from opreg.gradients.declaring import equivalent
from opreg.gradients.tensors import cast, scaled, ttnn, working_dtype
from opreg.ops.rules.activations import ActivationLike, GeluVariant, UnaryOpType, fused_activation
from opreg.tensor import DataType, Tensor


def _namesake(name: str) -> Callable[..., Tensor]:
    """The op, with a function's numbers for its next parameters."""
    op = getattr(ttnn, name)
    names = list(op.signature.parameters)[1:]
    return lambda x, *numbers: op(x, **dict(zip(names, numbers, strict=False)))


_NAMESAKES = """
    abs acos acosh asin asinh atan atanh cbrt ceil celu cos cosh digamma elu eqz erf erfc erfinv exp exp2 expm1 fill
    floor fmod frac gelu gez gtz hardmish hardshrink hardsigmoid hardswish hardtanh heaviside i0 i1 identity isfinite
    isinf isnan isneginf isposinf leaky_relu lez lgamma log log10 log1p log2 logit ltz maximum minimum mish neg nez rdiv
    relu relu6 relu_max remainder rpow rsqrt selu sigmoid sign signbit silu sin sinh softcap softplus softshrink
    softsign sqrt square tan tanh tanhshrink threshold trunc xielu
"""
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name.upper(): _namesake(name) for name in _NAMESAKES.split()},
    **{f"UNARY_{name.upper()}": _namesake(name) for name in ("eq", "ne", "gt", "ge", "lt", "le")},
    "CLAMP_TSS": lambda x, *bounds: ttnn.clamp(x, *bounds) if bounds else x,
    "LOGICAL_NOT_UNARY": _namesake("logical_not"),
    "LOGSIGMOID": _namesake("log_sigmoid"),
    "MAC_TSS": _namesake("mac"),
    "POWER": _namesake("pow"),
    "RECIP": _namesake("reciprocal"),
    "WHERE_TSS": _namesake("where"),
    "ADD_UNARY_SFPU": lambda x, number: ttnn.mac(x, 1.0, number),
    "SUB_UNARY_SFPU": lambda x, number: ttnn.mac(x, 1.0, -number),
    "RSUB": lambda x, number: ttnn.mac(x, -1.0, number),
    "MUL_UNARY_SFPU": scaled,
    "DIV_UNARY_SFPU": lambda x, number: scaled(x, 1 / number),
    "GELU_TANH": lambda x: ttnn.gelu(x, variant=GeluVariant.Tanh),
    "POLYGAMMA": lambda x, k: ttnn.polygamma(x, int(k)),
    "ROUND": lambda x, decimals=0: ttnn.round(x, decimals=int(decimals)),
    "TYPECAST": lambda x, _, target: cast(cast(x, working_dtype(DataType(int(target)))), x.dtype),
}
_BY_FORMULA = {UnaryOpType[name].formula: function for name, function in _FUNCTIONS.items()}


@equivalent(ttnn.unary_chain)
def activated(x: Tensor, activation: ActivationLike) -> Tensor:
    for step in fused_activation(activation):
        if step.formula not in _BY_FORMULA:
            name = next(each.name for each in UnaryOpType if each.formula is step.formula)
            raise OpError(f"the activation {name} has no gradient")
        x = _BY_FORMULA[step.formula](x, *step.parameters)
    return x
