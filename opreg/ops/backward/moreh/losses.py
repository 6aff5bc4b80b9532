"""The negative log-likelihood loss and its gradients. Classes run along dimension 1, as in PyTorch."""

from __future__ import annotations

import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import require_choice
from opreg.ops.backward.moreh.operands import ComputeConfig, Output, check_operands, require_fit
from opreg.ops.backward.moreh.programs import Stages, fits, program
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_number, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, Array, DataType, Dims, MemoryConfig, Tensor, TensorSpec, ceil_div

_GRADIENT = "input_grad_tensor"


def _checked_samples(scores: Dims, target: TensorSpec, weight: TensorSpec | None) -> Dims:
    """The shape of `scores` with one class, which has an element for each sample."""
    if len(scores) < 2:
        raise OpError(f"the scores must have shape [samples, classes, ...], got {list(scores)}")
    samples = (scores[0], 1, *scores[2:])
    check_operands({"target_tensor": target}, [], None, [DataType.INT32])
    require_fit("target_tensor", target, samples)
    require_fit("weight_tensor", weight, scores[1:2])
    return samples


def _picks(target: Array, classes: int, ignore_index: int, weight: Array | None) -> tuple[Array, Array]:
    """Each sample's class and weight. An ignored sample has class 0 and weight 0."""
    counted = target != ignore_index
    picks = np.where(counted, target, 0).astype(np.intp)
    if (outside := picks[(picks < 0) | (picks >= classes)]).size:
        raise OpError(f"target_tensor holds {outside[0]}, and the classes are from 0 to {classes - 1}")
    return picks, counted * (1.0 if weight is None else weight.ravel()[picks].astype(np.float64))


@cached_rule
def loss_plan(
    x: TensorSpec, target: TensorSpec, reduction: str, weight: TensorSpec | None, divisor: TensorSpec | None,
    out: Output, config: ComputeConfig,
) -> Plan[tuple[TensorSpec, TensorSpec | None]]:  # fmt: skip
    require_choice("reduction", reduction, ("none", "sum", "mean"))
    check_operands({"input_tensor": x, "weight_tensor": weight}, [], config)
    samples = _checked_samples(x.dims, target, weight)
    if reduction == "mean" and divisor is None:
        card_limit("divisor_tensor is None; for a mean the card needs a tensor to write the total weight into")
    require_fit("divisor_tensor", divisor, ())
    each_loss = (1, x.dims[0]) if len(x.dims) == 2 else (x.dims[0], *x.dims[2:])
    spec = out.spec(x, each_loss if reduction == "none" else (1, 1))

    def kernel(ignore_index: int, scores: Array, classes: Array, by_class: Array | None) -> tuple[Array, Array | None]:
        picks, weights = _picks(classes.reshape(samples), x.dims[1], ignore_index, by_class)
        losses = np.where(weights == 0, 0, -weights * np.take_along_axis(scores, picks, 1))
        if reduction != "none":
            losses = losses.sum() / (weights.sum() if reduction == "mean" else 1)
        return losses.reshape(spec.dims), None if divisor is None else np.full(divisor.dims, weights.sum())

    def steps(
        card: Card, scores: CardTensor, classes: CardTensor, by_class: CardTensor | None
    ) -> list[CardTensor | None]:
        stages, total, weights = Stages(card, out.memory_config, config), None, _weight_tiles(weight)
        if divisor:
            small, large = (
                program("reduce", "NllLossStep1Device", x, config, target=1, weight=tiles, sums=1, output=1)
                for tiles in (weights, 1 + bool(weight))
            )
            each = stages.temporary(classes, dtype=spec.dtype)
            counted = card.run(small if fits(card, small) else large, [classes, by_class], each)
            if len(target.dims) > 1:
                total = stages.reduce("Sum", counted, range(len(target.dims)), divisor)
            else:  # TT-NN takes a vector's second, padded axis for a batch
                rows = counted.view(each.replace(shape=(1, 1, each.volume)))
                total = stages.reduce("Sum", stages.reduce("Sum", rows, [0]), [1], divisor)
        tiles = {"input": 1, "target": 1, "weight": weights if len(x.dims) > 3 else 2 * bool(weight)}
        run = program("map", "NllLossStep2Device", x, config, **tiles, divisor=bool(divisor), sums=5, output=1)
        if reduction == "none":
            return [card.run(run, [scores, classes, by_class], spec)]
        losses = card.run(run, [scores, classes, by_class, total], stages.temporary(scores, each_loss))
        return [stages.reduce("Sum", losses, range(len(each_loss)), spec), total]

    return Plan((spec, divisor), kernel, steps)


def _weight_tiles(weight: TensorSpec | None) -> int:
    """All the classes' weights, and a tile to read them through."""
    return ceil_div(weight.volume, TILE_SIZE) + 1 if weight else 0


def _one_hot_golden(shape: Dims, target: Array, weight: Array | None, ignore_index: int) -> Array:
    classes = np.indices(shape)[1]
    hot = (classes == target.reshape(shape[0], 1, *shape[2:])) & (classes != ignore_index)
    return np.asarray(hot * (1.0 if weight is None else weight.ravel()[classes].astype(np.float64)))


def _loss_golden(
    scores: Array,
    target: Array,
    reduction: str,
    weight_tensor: Array | None,
    output_tensor: Array | None,
    ignore_index: int,
) -> Array:
    hot = _one_hot_golden(scores.shape, target, weight_tensor, ignore_index)
    losses = -np.where(hot == 0, 0, hot * scores).sum(1)
    result = np.atleast_2d({"none": losses, "sum": losses.sum(), "mean": losses.sum() / hot.sum()}[reduction])
    return result if output_tensor is None else result.reshape(output_tensor.shape)


@register_operation("ttnn.moreh_nll_loss", golden=_loss_golden, pure=True, writes=("output_tensor", "divisor_tensor"))
def moreh_nll_loss(
    input_tensor: Tensor, target_tensor: Tensor, reduction: str,
    *, weight_tensor: Tensor | None = None, divisor_tensor: Tensor | None = None, output_tensor: Tensor | None = None,
    ignore_index: int = -100, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The loss of log-probabilities, with a `reduction` of `"none"`, `"sum"` or `"mean"`.

    A mean writes its total weight into `divisor_tensor`, for the backward. `compute_kernel_config` is a speed hint.
    """
    check_number("ignore_index", ignore_index)
    x, target, weight = input_tensor, target_tensor, weight_tensor
    divisor = divisor_tensor if reduction == "mean" else None
    out = Output.of("output_tensor", output_tensor, memory_config)
    plan = loss_plan(x.spec, target.spec, reduction, spec_of(weight), spec_of(divisor), out, compute_kernel_config)
    return launch_plan(plan, [x, target, weight], out=(output_tensor, divisor), args=[ignore_index])[0]


@cached_rule
def loss_grad_plan(
    target: TensorSpec, grad: TensorSpec, reduction: str, weight: TensorSpec | None, divisor: TensorSpec | None,
    out: Output, config: ComputeConfig,
) -> Plan:  # fmt: skip
    if (spec := out.given) is None:
        raise OpError("input_grad_tensor is None, and is needed for the number of classes")
    checks.hint("memory_config", out.memory_config, MemoryConfig)
    check_operands({"output_grad_tensor": grad, "weight_tensor": weight}, [out], config)
    samples = _checked_samples(spec.dims, target, weight)
    grad_shape = samples if reduction == "none" else ()
    require_fit("output_grad_tensor", grad, grad_shape)
    require_fit("divisor_tensor", divisor, ())

    def kernel(ignore_index: int, classes: Array, g: Array, by_class: Array | None, total: Array | None) -> Array:
        picks, weights = _picks(classes.reshape(samples), spec.dims[1], ignore_index, by_class)
        count = 1 if reduction != "mean" else weights.sum() if total is None else total.item()
        result = np.zeros(spec.dims, np.float32)
        np.put_along_axis(result, picks, np.where(weights == 0, 0, -weights * g.reshape(grad_shape) / count), 1)
        return result

    weights, is_flat = _weight_tiles(weight), len(spec.dims) == 2
    if reduction == "none":
        tiles = {"output_grad": ceil_div(spec.dims[0], TILE_SIZE) if is_flat else 1, "weight": max(weights - 1, 0)}
    else:
        tiles = {"output_grad": 1 + is_flat, "weight": weights, "divisor": bool(divisor), "sums": 3}
    name = "NllLossUnreducedBackwardDevice" if reduction == "none" else "NllLossBackwardDevice"
    return Plan(spec, kernel, program("map", name, spec, config, target=1, **tiles, input_grad=1))


def _gradient_golden(
    target: Array, g: Array, weight_tensor: Array | None, input_grad_tensor: Array, ignore_index: int,
    reduction_mean: bool = False, divisor_tensor: Array | None = None,
) -> Array:  # fmt: skip
    hot = _one_hot_golden(input_grad_tensor.shape, target, weight_tensor, ignore_index)
    divisor = 1 if not reduction_mean else hot.sum() if divisor_tensor is None else divisor_tensor.item()
    return np.asarray(-hot * (g.item() if g.size == 1 else g.reshape(hot[:, :1].shape)) / divisor)


@register_operation("ttnn.moreh_nll_loss_backward", golden=_gradient_golden, pure=True, writes=_GRADIENT)
def moreh_nll_loss_backward(
    target_tensor: Tensor, output_grad_tensor: Tensor, reduction_mean: bool,
    *, weight_tensor: Tensor | None = None, input_grad_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None, ignore_index: int = -100, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a summed or mean loss, written into `input_grad_tensor`. The two configs are speed hints."""
    check_number("ignore_index", ignore_index)
    target, grad, weight, divisor = target_tensor, output_grad_tensor, weight_tensor, divisor_tensor
    kind, out = "mean" if reduction_mean else "sum", Output.of(_GRADIENT, input_grad_tensor, memory_config)
    plan = loss_grad_plan(target.spec, grad.spec, kind, spec_of(weight), spec_of(divisor), out, compute_kernel_config)
    return launch_plan(plan, [target, grad, weight, divisor], out=input_grad_tensor, args=[ignore_index])


@register_operation("ttnn.moreh_nll_loss_unreduced_backward", golden=_gradient_golden, pure=True, writes=_GRADIENT)
def moreh_nll_loss_unreduced_backward(
    target_tensor: Tensor, output_grad_tensor: Tensor,
    *, weight_tensor: Tensor | None = None, input_grad_tensor: Tensor | None = None, ignore_index: int = -100,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a loss for each sample, written into `input_grad_tensor`. The two configs are speed hints."""
    check_number("ignore_index", ignore_index)
    target, grad, out = target_tensor, output_grad_tensor, Output.of(_GRADIENT, input_grad_tensor, memory_config)
    plan = loss_grad_plan(target.spec, grad.spec, "none", spec_of(weight_tensor), None, out, compute_kernel_config)
    return launch_plan(plan, [target, grad, weight_tensor, None], out=input_grad_tensor, args=[ignore_index])
