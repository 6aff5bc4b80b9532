"""Other ops of one tensor and some numbers. `sub_core_grids` is a speed hint on all of them."""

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
from opreg.ops.eltwise.references import exact
from opreg.ops.eltwise.unary import BUT_UINT8
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import ActivationLike, fused_activation, with_parameters
from opreg.tensor import Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec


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
    return op.map(with_parameters(f.horner, **named), input_tensor_a, memory_config)


@eltwise("ttnn.unary_chain", golden=lambda x, chain: fused_activation(chain).unrounded(x))
def unary_chain(
    op: Eltwise, input_tensor: Tensor, ops_chain: Sequence[ActivationLike], **output: Unpack[UnaryKeywords]
) -> Tensor:
    """Several `UnaryWithParam` in turn, with no rounding between them. The last `TYPECAST` sets the dtype."""
    chain = fused_activation(ops_chain)
    if not chain:
        raise OpError("ops_chain must hold at least one UnaryWithParam, got none")
    casts = [DataType(int(step.parameters[1])) for step in chain if step.formula is f.typecast]
    return op.map(chain, input_tensor, dtype=casts[-1] if casts else None, **output)


@eltwise("ttnn.logical_not_", dtypes=BUT_UINT8, golden=lambda x: (x == 0).astype(x.dtype), writes="input_tensor")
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
)
def plus_one(
    op: Eltwise, input_tensor: Tensor, sub_core_grids: CoreRangeSet | None = None, skip_negative_entries: bool = False
) -> Tensor:
    """Add 1 in place. `skip_negative_entries` leaves those that are, or would become, negative as an int32."""
    step = with_parameters(_count_up if skip_negative_entries else np.add, step=1)
    return op.map(step, input_tensor, None, input_tensor, sub_core_grids)
