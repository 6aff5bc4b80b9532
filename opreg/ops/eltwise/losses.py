"""The distance between two tensors, by element or in total."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, launch_plan
from opreg.errors import ArgumentTypeError
from opreg.ops.eltwise.chains import binary_in_any_layout
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.keywords import OutputKeywords
from opreg.ops.eltwise.operands import tensors
from opreg.ops.eltwise.references import exact
from opreg.ops.programs import reductions
from opreg.ops.rules import checks, placement, statistics
from opreg.ops.rules.fusion import fused, is_large, is_single
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, DataType, Enum, Held, Layout, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.packed import widened

_SUMMABLE = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.UINT32)


class LossReductionMode(Enum):
    """Whether a loss is left by element, averaged or summed."""

    NONE = 0
    MEAN = 1
    SUM = 2


def _costs(cost: np.ufunc, a: Array, b: Array) -> Any:
    return cost((a if is_single(a, b) else exact(a)) - b)


@cached_rule
def total_loss_plan(
    op: Eltwise, cost: np.ufunc, is_mean: bool, a: TensorSpec, b: TensorSpec, memory_config: MemoryConfig | None
) -> Plan:
    op.verify([a, b])
    checks.require_dtype("input_reference", a, _SUMMABLE)

    def kernel(x: Held, y: Held) -> Any:
        costs = fused(_costs, (cost, x, y)) if is_large(a.volume) else None
        costs = np.asarray(_costs(cost, widened(x), widened(y)) if costs is None else costs)
        return (statistics.average if is_mean else statistics.total)(costs, tuple(range(costs.ndim))).reshape(())

    spec = placement.output_spec(a, memory_config, shape=(), layout=Layout.TILE)

    def steps(card: Card, x: CardTensor, y: CardTensor) -> CardTensor:
        costs = binary_in_any_layout(card, x, y, None, memory_config, {"function": "subtract", "config": cost})
        return reductions.reduce(card, costs, range(len(costs.spec.dims)), spec, "mean" if is_mean else "sum")

    return Plan(spec, kernel, steps, packed=True)


def _loss(
    op: Eltwise, cost: np.ufunc, operands: list[Tensor], reduction: LossReductionMode, output: OutputKeywords
) -> Tensor:
    if isinstance(reduction, str):  # as `loss_mode` was in earlier releases
        reduction = LossReductionMode.__members__.get(reduction.upper(), reduction)
    if not isinstance(reduction, LossReductionMode):
        raise ArgumentTypeError(f"reduction must be a ttnn.LossReductionMode, got {reduction!r}")
    by_element = functools.partial(_costs, cost)
    if reduction is LossReductionMode.NONE:
        return op.launch(by_element, operands, **output)
    (a, b), output_tensor = (each.spec for each in operands), output["output_tensor"]
    plan = total_loss_plan(op, cost, reduction is LossReductionMode.MEAN, a, b, output["memory_config"])
    if output_tensor is not None and output_tensor.spec.volume != 1:  # the card leaves the elements' losses in it
        op.launch(by_element, operands, None, output_tensor)
        output_tensor = None
    return launch_plan(plan, operands, out=output_tensor)


def _golden(power: int) -> Callable[..., Any]:
    def golden(reference: Array, prediction: Array, reduction: LossReductionMode | str) -> Any:
        mode = reduction.upper() if isinstance(reduction, str) else reduction.name  # a string, in TT-NN's tests
        costs = np.abs(prediction - exact(reference)) ** power
        return costs if mode == "NONE" else np.mean(costs) if mode == "MEAN" else np.sum(costs)

    return golden


@eltwise("ttnn.l1_loss", golden=_golden(1), on_card="a - b")
def l1_loss(
    op: Eltwise,
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = LossReductionMode.NONE,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """The absolute differences, or their mean or sum."""
    return _loss(op, np.abs, tensors(input_reference, input_prediction), reduction, output)


@eltwise("ttnn.mse_loss", golden=_golden(2), on_card="a - b")
def mse_loss(
    op: Eltwise,
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = LossReductionMode.NONE,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """The squared differences, or their mean or sum."""
    return _loss(op, np.square, tensors(input_reference, input_prediction), reduction, output)


alias_keywords(l1_loss, mse_loss, loss_mode="reduction")
