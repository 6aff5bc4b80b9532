"""The softmax of attention scores, for models that compute the two products themselves."""

from __future__ import annotations

from typing import Any

import attrs

from opreg.api import Card, CardTensor, Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.normalization.configs import SoftmaxProgramConfig
from opreg.ops.normalization.engine import Engine
from opreg.ops.normalization.softmax import masked_golden, masked_plan
from opreg.ops.normalization.softmax_programs import Softmax
from opreg.ops.programs import elementwise
from opreg.ops.rules import checks
from opreg.ops.rules.checks import spec_of
from opreg.tensor import TILE_SIZE, Array, DataType, MemoryConfig, Tensor, TensorSpec

__all__ = ["attention_softmax", "attention_softmax_"]


def _scale(head_size: int | None) -> float:
    if head_size is not None and head_size < 1:
        raise OpError(f"head_size is {head_size}, and must be positive")
    return float((head_size or 1) ** -0.5)


def _golden(tensor: Array, head_size: int | None, attention_mask: Array | None, causal_mask: bool | None) -> Any:
    """Like TT-NN's golden, this adds all of a mask that is as tall as the scores, unless that is one padded row."""
    rows = () if attention_mask is None else attention_mask.shape[-2:-1]
    is_whole = rows == tensor.shape[-2:-1] and (causal_mask is None or rows != (TILE_SIZE,))
    return masked_golden(tensor, _scale(head_size), attention_mask, causal_mask or is_whole)


@cached_rule
def attention_plan(x: TensorSpec, mask: TensorSpec | None, causal: bool, memory_config: MemoryConfig | None) -> Plan:
    plan = masked_plan(x, mask, causal and mask is not None, mask is None, None, memory_config)
    program = Softmax(plan.specs, Engine(x.dtype is DataType.FLOAT32), True)

    def steps(card: Card, x: CardTensor, mask: None) -> CardTensor:
        """With no mask, the card scales in a program of its own."""
        return program.steps(card, elementwise.binary(card, x, None, config="multiply"))

    return plan if mask else attrs.evolve(plan, steps=steps)


@register_operation("ttnn.transformer.attention_softmax", golden=_golden, pure=True, writes=())
def attention_softmax(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    program_config: SoftmaxProgramConfig | None = None,
    causal_mask: bool | None = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """`softmax(tensor / sqrt(head_size) + attention_mask)`, with a mask as `ttnn.scale_mask_softmax` takes it.

    `program_config` is a speed hint.
    """
    checks.hint("program_config", program_config, SoftmaxProgramConfig)
    plan = attention_plan(tensor.spec, spec_of(attention_mask), bool(causal_mask), memory_config)
    return launch_plan(plan, [tensor, attention_mask], args=[_scale(head_size)])


@register_operation("ttnn.transformer.attention_softmax_", golden=_golden, pure=True, writes="tensor")
def attention_softmax_(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    program_config: SoftmaxProgramConfig | None = None,
    causal_mask: bool | None = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """`attention_softmax` in place of its input. `program_config` and `memory_config` are speed hints."""
    checks.hint("program_config", program_config, SoftmaxProgramConfig)
    checks.hint("memory_config", memory_config, MemoryConfig)
    if attention_mask is None:
        card_limit("there is no attention_mask, which the card needs in place")
    plan = masked_plan(tensor.spec, spec_of(attention_mask), bool(causal_mask), False, None, None, in_place=True)
    return launch_plan(plan, [tensor, attention_mask], out=tensor, args=[_scale(head_size)])
