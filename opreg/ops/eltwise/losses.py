"""The distance between two tensors, by element or in total."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.api import launch_op
from opreg.errors import ArgumentTypeError
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.operands import (
    tensors,
)
from opreg.ops.eltwise.references import exact
from opreg.ops.rules import checks, placement
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, DataType, Enum, Layout, MemoryConfig, Tensor

_SUMMABLE = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.UINT32)


class LossReductionMode(Enum):
    """Whether a loss is left by element, averaged or summed."""

    NONE = 0
    MEAN = 1
    SUM = 2


def _loss(
    op: Eltwise,
    cost: np.ufunc,
    operands: list[Tensor],
    reduction: LossReductionMode,
    memory_config: MemoryConfig | None,
    output_tensor: Tensor | None,
) -> Tensor:
    if isinstance(reduction, str):  # as `loss_mode` was in earlier releases
        reduction = LossReductionMode.__members__.get(reduction.upper(), reduction)
    if not isinstance(reduction, LossReductionMode):
        raise ArgumentTypeError(f"reduction must be a ttnn.LossReductionMode, got {reduction!r}")

    def by_element(a: Array, b: Array) -> Any:
        return cost(exact(a) - b)

    if reduction is LossReductionMode.NONE:
        return op.launch(by_element, operands, memory_config, output_tensor)

    def total(a: Array, b: Array) -> Any:
        costs = by_element(a, b)
        return costs.sum() / (costs.size if reduction is LossReductionMode.MEAN else 1)

    source = operands[0].spec
    op.verify([each.spec for each in operands])
    checks.require_dtype("input_reference", source, _SUMMABLE)
    if output_tensor is not None and output_tensor.spec.volume != 1:  # the card leaves the elements' losses in it
        op.launch(by_element, operands, None, output_tensor)
        output_tensor = None
    spec = placement.output_spec(source, memory_config, shape=(), layout=Layout.TILE)
    return launch_op(total, operands, spec, out=output_tensor)


def _golden(power: int) -> Callable[..., Any]:
    def golden(reference: Array, prediction: Array, reduction: LossReductionMode | str) -> Any:
        mode = reduction.upper() if isinstance(reduction, str) else reduction.name  # a string, in TT-NN's tests
        costs = np.abs(prediction - exact(reference)) ** power
        return costs if mode == "NONE" else np.mean(costs) if mode == "MEAN" else np.sum(costs)

    return golden


@eltwise("ttnn.l1_loss", golden=_golden(1))
def l1_loss(
    op: Eltwise,
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = LossReductionMode.NONE,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The absolute differences, or their mean or sum."""
    return _loss(op, np.abs, tensors(input_reference, input_prediction), reduction, memory_config, output_tensor)


@eltwise("ttnn.mse_loss", golden=_golden(2))
def mse_loss(
    op: Eltwise,
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = LossReductionMode.NONE,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The squared differences, or their mean or sum."""
    return _loss(op, np.square, tensors(input_reference, input_prediction), reduction, memory_config, output_tensor)


alias_keywords(l1_loss, mse_loss, loss_mode="reduction")
