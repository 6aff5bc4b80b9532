"""What the ops that move elements share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

from opreg.api import Plan, Run, card_warning
from opreg.device import Kernel
from opreg.device.chips import L1_ALIGNMENT
from opreg.device.steps import Steps, Work
from opreg.ops.programs import memory
from opreg.ops.rules import checks, placement
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import DataType, MemoryConfig, Tensor, TensorSpec, set_padding


def moving_plan(
    source: TensorSpec, result: TensorSpec, kernel: Kernel | None = unchanged, steps: Steps | Run | Work = "move"
) -> Plan:
    """A plan that only moves elements, which so need no rounding unless their dtype changes.

    Its kernel may be given a `Packed`. One that needs NumPy's functions goes through `on_codes`.
    """
    converts = source.dtype.is_float and result.dtype.is_float and result.dtype.bits < source.dtype.bits
    on_card = partial(_converted, kernel, source.dtype, result.dtype) if converts and kernel else None
    return Plan(result, kernel, steps, rounded=result.dtype is source.dtype, packed=True, card_kernel=on_card)


def _converted(kernel: Kernel, source: DataType, dtype: DataType, runs: Sequence[Run], *operands: Any) -> Any:
    """Elements are narrowed by way of the registers. Those of a plain copy are bfloat16, and cut a float32 short."""
    values = kernel(*operands)
    if source is DataType.FLOAT32 and not any(run.name.startswith("Tilize") for run in runs):
        values = Engine().unpack(values)
    return pack(values, dtype)


def view_or_copy_plan(spec: TensorSpec, memory_config: MemoryConfig | None, steps: Steps | None = None) -> Plan:
    """The plan for a call that changes nothing: a view, unless the result is wanted somewhere else."""
    result = placement.output_spec(spec, memory_config)
    if result.memory_config == spec.memory_config:
        return moving_plan(spec, spec, None)
    return moving_plan(spec, result, steps=steps or partial(memory.to_memory_config, config=result.memory_config))


def warn_of_unaligned_shards(**specs: TensorSpec) -> None:
    for name, spec in specs.items():
        if spec.memory_config.is_sharded() and spec.page_bytes % L1_ALIGNMENT:
            card_warning(
                f"a shard's row is {spec.page_bytes} bytes in {name}, and the card takes multiples of {L1_ALIGNMENT}"
            )


def with_pad_value(plan: Plan, result: Tensor, pad_value: float | None) -> Tensor:
    """`plan`'s result with `pad_value` in its padding. A view keeps its input's, and a copy starts with zeros."""
    if not pad_value or plan.kernel is None:
        return result
    checks.hint("pad_value", pad_value, Real)
    return set_padding(result, pad_value)
