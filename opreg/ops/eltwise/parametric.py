"""Ops of one tensor and some numbers, activation functions first. `sub_core_grids` is a speed hint on all of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.arithmetic import division
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.keywords import UnaryKeywords
from opreg.ops.eltwise.references import exact, widened
from opreg.ops.eltwise.unary import ALL_BUT_UINT8
from opreg.ops.rules import checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import ActivationLike, fused_activation, nonzero, with_parameters
from opreg.ops.rules.mapping import Activation, Mode
from opreg.tensor import Array, CoreRangeSet, DataType, Enum, Layout, MemoryConfig, Tensor, TensorSpec


class SigmoidMode(Enum):
    """The card's three sigmoids, which differ only in card arithmetic."""

    FastApproximate = 0
    AccurateWithFastExp = 1
    Accurate = 2


_SIGMOID, _FAST_SIGMOID, _FAST_EXP_SIGMOID = (
    Activation.of(f.sigmoid, mode=mode) for mode in (Mode.ACCURATE, Mode.FAST, Mode.FAST_EXP)
)


@eltwise("ttnn.sigmoid", golden=ref.sigmoid)
def sigmoid(
    op: Eltwise,
    input_tensor: Tensor,
    *,
    vector_mode: int = 4,
    mode: SigmoidMode = SigmoidMode.Accurate,
    fast_and_approximate_mode: bool = False,
    **output: Unpack[UnaryKeywords],
) -> Tensor:
    """1 / (1 + e ** -x). The two modes change values only in card arithmetic. `vector_mode` is a speed hint."""
    if vector_mode not in (2, 4):
        raise OpError(f"vector_mode must be 2 (columns) or 4 (rows and columns), got {vector_mode!r}")
    checks.hint("mode", mode, SigmoidMode)
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    if fast_and_approximate_mode or mode is SigmoidMode.FastApproximate:
        return op.map(_FAST_SIGMOID, input_tensor, **output)
    return op.map(_FAST_EXP_SIGMOID if mode is SigmoidMode.AccurateWithFastExp else _SIGMOID, input_tensor, **output)


@eltwise("ttnn.sigmoid_accurate", golden=ref.sigmoid)
def sigmoid_accurate(
    op: Eltwise, input_tensor: Tensor, fast_and_approximate_mode: bool = False, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """1 / (1 + e ** -x). In card arithmetic, `fast_and_approximate_mode` takes the rough exponential."""
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    return op.map(_FAST_EXP_SIGMOID if fast_and_approximate_mode else _SIGMOID, input_tensor, **output)


@eltwise("ttnn.leaky_relu", golden=lambda x, negative_slope=0.01: x * np.where(x < 0, negative_slope, 1.0))
def leaky_relu(op: Eltwise, input_tensor: Tensor, negative_slope: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `negative_slope * x` where x is negative."""
    return op.map(with_parameters(f.leaky_relu, negative_slope=negative_slope), input_tensor, **output)


@eltwise("ttnn.relu_max", golden=lambda x, limit: np.clip(widened(x), 0, max(limit, 0)))
def relu_max(op: Eltwise, input_tensor: Tensor, upper_limit: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """relu(min(x, upper_limit))."""
    return op.map(with_parameters(f.relu_max, upper_limit=upper_limit), input_tensor, **output)


@eltwise("ttnn.relu_min", golden=lambda x, limit: np.clip(widened(x), limit, None))
def relu_min(op: Eltwise, input_tensor: Tensor, lower_limit: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """max(x, lower_limit)."""
    return op.map(with_parameters(np.maximum, lower_limit=lower_limit), input_tensor, **output)


@eltwise("ttnn.elu", golden=lambda x, alpha: np.where(x <= 0, alpha * np.expm1(exact(x)), x))
def elu(op: Eltwise, input_tensor: Tensor, *, alpha: float = 1.0, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `alpha * (e ** x - 1)` where x is negative."""
    return op.map(with_parameters(f.elu, alpha=alpha), input_tensor, **output)


@eltwise("ttnn.celu", golden=lambda x, alpha: np.where(x <= 0, alpha * np.expm1(exact(x) / alpha), x))
def celu(op: Eltwise, input_tensor: Tensor, *, alpha: float = 1.0, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `alpha * (e ** (x / alpha) - 1)` where x is negative."""
    return op.map(with_parameters(f.celu, alpha=alpha), input_tensor, **output)


@eltwise("ttnn.selu", golden=lambda x, scale, alpha: scale * np.where(x < 0, alpha * np.expm1(exact(x)), x))
def selu(
    op: Eltwise, input_tensor: Tensor, *, scale: float = 1.0507, alpha: float = 1.67326, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    return op.map(with_parameters(f.selu, scale=scale, alpha=alpha), input_tensor, **output)


@eltwise(
    "ttnn.xielu",
    golden=lambda x, alpha_p, alpha_n: np.where(
        x > 0, (alpha_p * exact(x) + 0.5) * x, alpha_n * (np.exp(np.minimum(exact(x), -1e-6)) - 1) + (0.5 - alpha_n) * x
    ),
)
def xielu(
    op: Eltwise, input_tensor: Tensor, *, alpha_p: float = 0.8, alpha_n: float = 0.8, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x / 2, plus `alpha_p * x ** 2` where x is positive and `alpha_n * (e ** x - 1 - x)` elsewhere."""
    return op.map(with_parameters(f.xielu, alpha_p=alpha_p, alpha_n=alpha_n), input_tensor, **output)


@eltwise(
    "ttnn.softplus",
    golden=lambda x, beta, threshold: np.where(beta * x > threshold, x, ref.softplus(beta * exact(x)) / beta),
)
def softplus(
    op: Eltwise, input_tensor: Tensor, *, beta: float = 1.0, threshold: float = 20.0, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """`log(1 + e ** (beta * x)) / beta`, or x where `beta * x` is above `threshold`."""
    return op.map(with_parameters(f.softplus, beta=beta, threshold=threshold), input_tensor, **output)


@eltwise("ttnn.hardtanh", golden=lambda x, min_val, max_val: np.clip(exact(x), min_val, max_val))
def hardtanh(
    op: Eltwise, input_tensor: Tensor, *, min_val: float = -1.0, max_val: float = 1.0, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x, kept between `min_val` and `max_val`."""
    return op.map(with_parameters(f.hardtanh, min_val=min_val, max_val=max_val), input_tensor, **output)


@eltwise("ttnn.hardshrink", golden=lambda x, lambd: np.where((x >= -lambd) & (x <= lambd), 0, x))
def hardshrink(op: Eltwise, input_tensor: Tensor, *, lambd: float = 0.5, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or 0 where it is within `lambd` of zero."""
    return op.map(with_parameters(f.hardshrink, lambd=lambd), input_tensor, **output)


@eltwise("ttnn.softshrink", golden=lambda x, lambd: exact(x) - np.clip(x, -np.float32(lambd), np.float32(lambd)))
def softshrink(op: Eltwise, input_tensor: Tensor, *, lambd: float = 0.5, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, moved towards zero by up to `lambd`."""
    return op.map(with_parameters(f.softshrink, lambd=lambd), input_tensor, **output)


@eltwise("ttnn.threshold", golden=lambda x, threshold, value: np.select([x <= threshold], [value], exact(x)))
def threshold(
    op: Eltwise, input_tensor: Tensor, threshold: float, value: float, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    return op.map(with_parameters(f.threshold, threshold=threshold, value=value), input_tensor, **output)


@eltwise("ttnn.heaviside", golden=lambda x, value: np.where(x == 0, value, np.sign(x).clip(0, 1)))
def heaviside(op: Eltwise, input_tensor: Tensor, value: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """0, `value` or 1, as x is negative, zero or positive."""
    return op.map(with_parameters(np.heaviside, value=value), input_tensor, **output)


@eltwise("ttnn.softcap", golden=lambda x, beta: np.tanh(exact(x) / beta) * beta)
def softcap(op: Eltwise, input_tensor: Tensor, beta: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """`beta * tanh(x / beta)`, which keeps x between -beta and beta with no corner."""
    return op.map(with_parameters(f.softcap, beta=nonzero(beta, "beta")), input_tensor, **output)


@eltwise("ttnn.logit", golden=ref.logit)
def logit(op: Eltwise, input_tensor: Tensor, *, eps: float | None = None, **output: Unpack[UnaryKeywords]) -> Tensor:
    """log(x / (1 - x)), with x first kept between `eps` and `1 - eps` if that is given."""
    return op.map(with_parameters(f.logit, eps=-1.0 if eps is None else eps), input_tensor, **output)


@eltwise("ttnn.round", golden=lambda x, decimals: np.rint(exact(x) * 10.0**decimals) / 10.0**decimals)
def round(op: Eltwise, input_tensor: Tensor, *, decimals: int = 0, **output: Unpack[UnaryKeywords]) -> Tensor:
    """The nearest number with so many decimals, ties to even."""
    return op.map(with_parameters(f.round_to, decimals=operator.index(decimals)), input_tensor, **output)


@eltwise("ttnn.fill", golden=lambda x, value: np.full(x.shape, value).astype(ref.widened(x).dtype))
def fill(op: Eltwise, input_tensor: Tensor, fill_value: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """A tensor like the input, with `fill_value` everywhere."""
    return op.map(with_parameters(f.fill, fill_value=fill_value), input_tensor, **output)


@eltwise("ttnn.rpow", golden=lambda x, base: base ** exact(x))
def rpow(op: Eltwise, input_tensor: Tensor, exponent: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """`exponent ** x`: in spite of its name, the number is the base."""
    return op.map(with_parameters(f.swapped(f.power), exponent=exponent), input_tensor, **output)


@eltwise("ttnn.rdiv", golden=lambda x, value, rounding_mode: ref.divide(value, x, rounding_mode))
def rdiv(
    op: Eltwise,
    input_tensor: Tensor,
    value: float,
    *,
    rounding_mode: str | None = None,
    **output: Unpack[UnaryKeywords],
) -> Tensor:
    """`value / x`, rounded to a whole number if `rounding_mode` is "floor" or "trunc"."""
    return op.map(with_parameters(f.swapped(division(rounding_mode)), value=value), input_tensor, **output)


@eltwise("ttnn.polygamma", golden=lambda x, k: ref.polygamma(x, k), writes=())
def polygamma(op: Eltwise, input_tensor: Tensor, k: int, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The `k`-th derivative of digamma."""
    if not 0 <= operator.index(k) <= 100:
        raise OpError(f"k must be from 0 to 100, got {k}")
    if not 1 <= k <= 11:
        card_limit(f"k is {k}; the card takes 1 to 11")
    return op.map(with_parameters(f.polygamma, k=k), input_tensor, memory_config)


@eltwise("ttnn.polyval", golden=lambda x, coeffs: np.polyval(coeffs, exact(x)), writes=())
def polyval(
    op: Eltwise, input_tensor_a: Tensor, coeffs: Sequence[float], *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The polynomial with these coefficients, from the highest power down."""
    if not len(coeffs):
        raise OpError("coeffs must hold at least one number, got none")
    named = {f"coeffs[{place}]": each for place, each in enumerate(coeffs)}
    chain = "t = a * 1; " + "t = t + 1; t = a * t; " * (len(coeffs) - 2) + "t + 1" if len(coeffs) > 1 else "full(a)"
    return op.map(with_parameters(f.horner, **named), input_tensor_a, memory_config, on_card=chain)


@eltwise("ttnn.unary_chain", golden=lambda x, chain: activated(x, chain))
def unary_chain(
    op: Eltwise, input_tensor: Tensor, ops_chain: Sequence[ActivationLike], **output: Unpack[UnaryKeywords]
) -> Tensor:
    """Several `UnaryWithParam` in turn. Only card arithmetic rounds after each. The last `TYPECAST` sets the dtype."""
    chain = fused_activation(ops_chain)
    if not chain:
        raise OpError("ops_chain must hold at least one UnaryWithParam, got none")
    casts = [DataType(int(step.parameters[1])) for step in chain if step.formula is f.typecast]
    return op.map(chain, input_tensor, dtype=casts[-1] if casts else None, **output)


@eltwise("ttnn.logical_not_", dtypes=ALL_BUT_UINT8, golden=lambda x: (x == 0).astype(x.dtype), writes="input_tensor")
def logical_not_(op: Eltwise, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """`logical_not`, in place."""
    return op.map(with_parameters(np.logical_not), input_tensor, memory_config, input_tensor)


def _low_rank(x: TensorSpec) -> None:
    if len(x.dims) > 4:
        card_limit(f"the input has shape {list(x.dims)}; the card takes at most rank 4")


def _count_up(x: Array, step: int) -> Any:
    return x + step * ((x >= 0) & (x < 2**31 - 1))


@eltwise(
    "ttnn.plus_one",
    dtypes=(DataType.INT32, DataType.UINT32),
    layouts=(Layout.ROW_MAJOR,),
    verify=_low_rank,
    golden=lambda x, skip_negative_entries: np.where(skip_negative_entries & ((x < 0) | (x >= 2**31 - 1)), x, x + 1),
    writes="input_tensor",
    on_card="plus_one(a)",
)
def plus_one(
    op: Eltwise, input_tensor: Tensor, sub_core_grids: CoreRangeSet | None = None, skip_negative_entries: bool = False
) -> Tensor:
    """Add 1 in place. `skip_negative_entries` leaves those that are, or would become, negative as an int32."""
    step = with_parameters(_count_up if skip_negative_entries else np.add, step=1)
    return op.map(step, input_tensor, None, input_tensor, sub_core_grids)
