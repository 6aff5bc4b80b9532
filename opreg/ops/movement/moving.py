"""What the ops that move elements share."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

from opreg.api import Plan, Run
from opreg.device import Kernel
from opreg.ops.rules import checks, placement
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import Layout, MemoryConfig, Tensor, TensorSpec, set_padding


def moving_plan(source: TensorSpec, result: TensorSpec, kernel: Kernel | None = unchanged) -> Plan:
    """The plan of one program that only moves elements, which so need no rounding unless their dtype changes."""
    return Plan(result, kernel, "move", rounded=result.dtype is source.dtype)


def view_or_copy_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    """The plan for a call that changes nothing: a view, unless the result is wanted somewhere else."""
    result = placement.output_spec(spec, memory_config)
    return moving_plan(spec, spec, None) if result.memory_config == spec.memory_config else moving_plan(spec, result)


def steps_through_rows(spec: TensorSpec) -> Sequence[Run]:
    """The programs of a move that the card can make only on rows."""
    return [Run("move", name) for name in (("untilize", "", "tilize") if spec.layout is Layout.TILE else [""])]


def with_pad_value(plan: Plan, result: Tensor, pad_value: float | None) -> Tensor:
    """`plan`'s result with `pad_value` in its padding. A view keeps its input's, and a copy starts with zeros."""
    if not pad_value or plan.kernel is None:
        return result
    checks.hint("pad_value", pad_value, Real)
    return set_padding(result, pad_value)
