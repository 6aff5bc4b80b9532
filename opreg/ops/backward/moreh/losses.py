"""The negative log-likelihood loss and its gradients. Classes run along dimension 1, as in PyTorch."""

from __future__ import annotations

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.derivative import require_choice
from opreg.ops.backward.moreh.operands import check_operands, require_fit, result_spec
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_number, present
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import Array, DataType, Dims, MemoryConfig, Tensor


def _checked_samples(scores: Dims, target: Tensor, weight: Tensor | None, ignore_index: int) -> Dims:
    """The shape of `scores` with one class, which has an element for each sample."""
    if len(scores) < 2:
        raise OpError(f"the scores must have shape [samples, classes, ...], got {list(scores)}")
    samples = (scores[0], 1, *scores[2:])
    check_number("ignore_index", ignore_index)
    check_operands({"target_tensor": target}, None, [DataType.INT32])
    require_fit("target_tensor", target, samples)
    require_fit("weight_tensor", weight, scores[1:2])
    return samples


def _picks(target: Array, classes: int, ignore_index: int, weight: Array | None = None) -> tuple[Array, Array]:
    """Each sample's class and weight. An ignored sample has class 0 and weight 0."""
    counted = target != ignore_index
    picks = np.where(counted, target, 0).astype(np.intp)
    if (outside := picks[(picks < 0) | (picks >= classes)]).size:
        raise OpError(f"target_tensor holds {outside[0]}, and the classes are from 0 to {classes - 1}")
    return picks, counted * (1.0 if weight is None else weight.ravel()[picks].astype(np.float64))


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


@register_operation("ttnn.moreh_nll_loss", golden=_loss_golden)
def moreh_nll_loss(
    input_tensor: Tensor, target_tensor: Tensor, reduction: str,
    *, weight_tensor: Tensor | None = None, divisor_tensor: Tensor | None = None, output_tensor: Tensor | None = None,
    ignore_index: int = -100, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The loss of log-probabilities, with a `reduction` of `"none"`, `"sum"` or `"mean"`.

    A mean writes its total weight into `divisor_tensor`, for the backward. `compute_kernel_config` is a speed hint.
    """
    require_choice("reduction", reduction, ("none", "sum", "mean"))
    check_operands({"input_tensor": input_tensor, "weight_tensor": weight_tensor}, compute_kernel_config)
    dims = input_tensor.spec.dims
    samples = _checked_samples(dims, target_tensor, weight_tensor, ignore_index)
    divisor = divisor_tensor if reduction == "mean" else None
    if reduction == "mean" and divisor is None:
        card_limit("divisor_tensor is None; for a mean the card needs a tensor to write the total weight into")
    require_fit("divisor_tensor", divisor, ())
    shape = (1, 1) if reduction != "none" else (1, dims[0]) if len(dims) == 2 else (dims[0], *dims[2:])
    spec = result_spec("output_tensor", output_tensor, input_tensor.spec, memory_config, shape)
    divisor_spec = None if divisor is None else divisor.spec

    def kernel(scores: Array, target: Array, *weight: Array) -> tuple[Array, Array | None]:
        picks, weights = _picks(target.reshape(samples), dims[1], ignore_index, *weight)
        losses = np.where(weights == 0, 0, -weights * np.take_along_axis(scores, picks, 1))
        if reduction != "none":
            losses = losses.sum() / (weights.sum() if reduction == "mean" else 1)
        return losses.reshape(spec.dims), None if divisor_spec is None else np.full(divisor_spec.dims, weights.sum())

    inputs = present(input_tensor, target_tensor, weight_tensor)
    loss: Tensor = launch_op(kernel, inputs, (spec, divisor_spec), out=(output_tensor, divisor))[0]
    return loss


def _gradient_golden(
    target: Array, g: Array, weight_tensor: Array | None, input_grad_tensor: Array, ignore_index: int,
    reduction_mean: bool = False, divisor_tensor: Array | None = None,
) -> Array:  # fmt: skip
    hot = _one_hot_golden(input_grad_tensor.shape, target, weight_tensor, ignore_index)
    divisor = 1 if not reduction_mean else hot.sum() if divisor_tensor is None else divisor_tensor.item()
    return np.asarray(-hot * (g.item() if g.size == 1 else g.reshape(hot[:, :1].shape)) / divisor)


def _gradient(
    target: Tensor, grad: Tensor, reduction: str, weight: Tensor | None, divisor: Tensor | None, out: Tensor | None,
    ignore_index: int, memory_config: MemoryConfig | None, config: DeviceComputeKernelConfig | None,
) -> Tensor:  # fmt: skip
    if out is None:
        raise OpError("input_grad_tensor is None, and is needed for the number of classes")
    checks.hint("memory_config", memory_config, MemoryConfig)
    check_operands({"output_grad_tensor": grad, "weight_tensor": weight, "input_grad_tensor": out}, config)
    dims, weighted = out.spec.dims, weight is not None
    samples = _checked_samples(dims, target, weight, ignore_index)
    grad_shape = samples if reduction == "none" else ()
    require_fit("output_grad_tensor", grad, grad_shape)
    require_fit("divisor_tensor", divisor, ())

    def kernel(classes: Array, g: Array, *rest: Array) -> Array:
        picks, weights = _picks(classes.reshape(samples), dims[1], ignore_index, *rest[:weighted])
        total = 1 if reduction != "mean" else rest[-1].item() if rest[weighted:] else weights.sum()
        result = np.zeros(dims, np.float32)
        np.put_along_axis(result, picks, np.where(weights == 0, 0, -weights * g.reshape(grad_shape) / total), 1)
        return result

    return launch_op(kernel, present(target, grad, weight, divisor), out.spec, out=out)


@register_operation("ttnn.moreh_nll_loss_backward", golden=_gradient_golden, pure=True)
def moreh_nll_loss_backward(
    target_tensor: Tensor, output_grad_tensor: Tensor, reduction_mean: bool,
    *, weight_tensor: Tensor | None = None, input_grad_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None, ignore_index: int = -100, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a summed or mean loss, written into `input_grad_tensor`. The two configs are speed hints."""
    return _gradient(
        target_tensor, output_grad_tensor, "mean" if reduction_mean else "sum", weight_tensor, divisor_tensor,
        input_grad_tensor, ignore_index, memory_config, compute_kernel_config,
    )  # fmt: skip


@register_operation("ttnn.moreh_nll_loss_unreduced_backward", golden=_gradient_golden, pure=True)
def moreh_nll_loss_unreduced_backward(
    target_tensor: Tensor, output_grad_tensor: Tensor,
    *, weight_tensor: Tensor | None = None, input_grad_tensor: Tensor | None = None, ignore_index: int = -100,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a loss for each sample, written into `input_grad_tensor`. The two configs are speed hints."""
    return _gradient(
        target_tensor, output_grad_tensor, "none", weight_tensor, None,
        input_grad_tensor, ignore_index, memory_config, compute_kernel_config,
    )  # fmt: skip
