"""One step of an optimiser, and gradient clipping. `compute_kernel_config` is a speed hint to all of them.

An output may be the input that it replaces, which updates that in place.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import destination, require_shape
from opreg.ops.backward.moreh.operands import NARROW_FLOATS, check_operands, result_spec
from opreg.ops.backward.moreh.reductions import p_norm
from opreg.ops.rules import placement
from opreg.ops.rules.checks import check_number, present
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import Array, MemoryConfig, Tensor

Tensors = Mapping[str, Tensor | None]


def _step(
    update: Callable[..., Sequence[Any]], inputs: Tensors, out: Tensors, count: int,
    configs: Sequence[MemoryConfig | None], numbers: Mapping[str, float],
) -> list[Tensor | None]:  # fmt: skip
    """Launch `update` on the inputs that are given, in float64. It returns the first `count` outputs."""
    for name, number in numbers.items():
        check_number(name, number)
    like = present(*inputs.values())[0].spec
    for name, tensor in inputs.items():
        if tensor is not None:
            require_shape(name, tensor, like.dims)
    specs = [
        destination(*given, placement.output_spec(like, config))
        for given, config in zip(out.items(), configs, strict=True)
    ]
    absent = [None] * (len(out) - count)

    def kernel(*arrays: Array) -> list[Array | None]:
        return [*update(*(each.astype(np.float64) for each in arrays)), *absent]

    return launch_op(kernel, present(*inputs.values()), [*specs[:count], *absent], out=list(out.values()))


def _sgd_golden(
    param_in: Array, grad: Array, momentum_buffer_in: Array | None, lr: float, momentum: float, dampening: float,
    weight_decay: float, nesterov: bool, momentum_initialized: bool,
) -> list[Array | None]:  # fmt: skip
    grad, buffer = grad + weight_decay * param_in.astype(np.float64), None
    if momentum:
        old = momentum_buffer_in if momentum_initialized else None
        buffer = grad if old is None else momentum * old + (1 - dampening) * grad
        grad = grad + momentum * buffer if nesterov else buffer
    return [param_in - lr * grad, buffer]


@register_operation("ttnn.moreh_sgd", golden=_sgd_golden, pure=True)
def moreh_sgd(
    param_in: Tensor, grad: Tensor, momentum_buffer_in: Tensor | None = None, param_out: Tensor | None = None,
    momentum_buffer_out: Tensor | None = None, lr: float = 1e-3, momentum: float = 0, dampening: float = 0,
    weight_decay: float = 0, nesterov: bool = False,
    *, momentum_initialized: bool, param_out_memory_config: MemoryConfig | None = None,
    momentum_buffer_out_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A step of PyTorch's SGD: `[param, momentum_buffer]`. With no `momentum` the buffer is `None`."""
    resumes = bool(momentum and momentum_initialized)
    if resumes and momentum_buffer_in is None:
        raise OpError("momentum_buffer_in is None, and is needed when momentum_initialized is True")
    inputs = {"param_in": param_in, "grad": grad, "momentum_buffer_in": momentum_buffer_in if resumes else None}
    out = {"param_out": param_out, "momentum_buffer_out": momentum_buffer_out}
    check_operands({**inputs, **out}, compute_kernel_config)

    def update(param: Array, g: Array, old: Array | None = None) -> list[Array]:
        g = g + weight_decay * param
        if not momentum:
            return [param - lr * g]
        buffer = g if old is None else momentum * old + (1 - dampening) * g
        return [param - lr * (g + momentum * buffer if nesterov else buffer), buffer]

    numbers = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
    configs = param_out_memory_config, momentum_buffer_out_memory_config
    return _step(update, inputs, out, 2 if momentum else 1, configs, numbers)


def _adam_golden(decoupled: bool) -> Callable[..., list[Array | None]]:
    def golden(
        param: Array, grad: Array, m: Array, v: Array, lr: float, beta1: float, beta2: float, eps: float,
        weight_decay: float, step: int, amsgrad: bool, max_exp_avg_sq_in: Array,
    ) -> list[Array | None]:  # fmt: skip
        decay = weight_decay * param.astype(np.float64)
        grad = grad + (not decoupled) * decay
        m, v = m + (grad - m) * (1 - beta1), v + (grad**2 - v) * (1 - beta2)
        peak = np.fmax(max_exp_avg_sq_in, v) if amsgrad else v
        move = m / (1 - beta1**step) / (np.sqrt(peak / (1 - beta2**step)) + eps)
        return [param - lr * (move + decoupled * decay), m, v, peak if amsgrad else None]

    return golden


def _adam(
    state: Sequence[Tensor | None], out: Sequence[Tensor | None], lr: float, beta1: float, beta2: float, eps: float,
    weight_decay: float, step: int, amsgrad: bool, memory_config: MemoryConfig | None,
    config: DeviceComputeKernelConfig | None, *, decoupled: bool,
) -> list[Tensor | None]:  # fmt: skip
    if amsgrad and state[4] is None:
        raise OpError("max_exp_avg_sq_in is None, and is needed when amsgrad is True")
    names = "param_in", "grad", "exp_avg_in", "exp_avg_sq_in", "max_exp_avg_sq_in"
    inputs = dict(zip(names[: 5 if amsgrad else 4], state, strict=False))
    outputs = dict(zip(("param_out", "exp_avg_out", "exp_avg_sq_out", "max_exp_avg_sq_out"), out, strict=True))
    check_operands({**inputs, **outputs}, config, NARROW_FLOATS)

    def update(param: Array, g: Array, mean: Array, square: Array, *peak: Array) -> list[Array]:
        if decoupled:
            param = param * (1 - lr * weight_decay)
        else:
            g = g + weight_decay * param
        mean, square = beta1 * mean + (1 - beta1) * g, beta2 * square + (1 - beta2) * g * g
        squares = [square, *(np.maximum(each, square) for each in peak)]
        spread = np.sqrt(squares[-1]) / np.sqrt(1 - beta2**step) + eps
        return [param - lr * mean / (1 - beta1**step) / spread, mean, *squares]

    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps, "weight_decay": weight_decay, "step": step}
    return _step(update, inputs, outputs, 4 if amsgrad else 3, [memory_config] * 4, numbers)


@register_operation("ttnn.moreh_adam", golden=_adam_golden(decoupled=False), pure=True)
def moreh_adam(
    param_in: Tensor, grad: Tensor, exp_avg_in: Tensor, exp_avg_sq_in: Tensor,
    *, lr: float = 1e-3, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.0,
    step: int = 0, amsgrad: bool = False, max_exp_avg_sq_in: Tensor | None = None, param_out: Tensor | None = None,
    exp_avg_out: Tensor | None = None, exp_avg_sq_out: Tensor | None = None, max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A step of PyTorch's Adam: `[param, exp_avg, exp_avg_sq, max_exp_avg_sq]`, the last only with `amsgrad`.

    The first `step` is 1. At TT-NN's default of 0 the bias correction divides by zero.
    """
    return _adam(
        (param_in, grad, exp_avg_in, exp_avg_sq_in, max_exp_avg_sq_in),
        (param_out, exp_avg_out, exp_avg_sq_out, max_exp_avg_sq_out),
        lr, beta1, beta2, eps, weight_decay, step, amsgrad, memory_config, compute_kernel_config, decoupled=False,
    )  # fmt: skip


@register_operation("ttnn.moreh_adamw", golden=_adam_golden(decoupled=True), pure=True)
def moreh_adamw(
    param_in: Tensor, grad: Tensor, exp_avg_in: Tensor, exp_avg_sq_in: Tensor, lr: float = 1e-3, beta1: float = 0.9,
    beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 1e-2, step: int = 0, amsgrad: bool = False,
    *, max_exp_avg_sq_in: Tensor | None = None, param_out: Tensor | None = None, exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None, max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A step of PyTorch's AdamW, which is `moreh_adam` with the decay applied to the parameter itself."""
    return _adam(
        (param_in, grad, exp_avg_in, exp_avg_sq_in, max_exp_avg_sq_in),
        (param_out, exp_avg_out, exp_avg_sq_out, max_exp_avg_sq_out),
        lr, beta1, beta2, eps, weight_decay, step, amsgrad, memory_config, compute_kernel_config, decoupled=True,
    )  # fmt: skip


def _total_norm_golden(inputs: Sequence[Array], norm_type: float, total_norm: Array | None) -> Array:
    norm = np.linalg.norm(np.concatenate(inputs, None, dtype=np.float64), norm_type)
    return np.full((1, 1) if total_norm is None else total_norm.shape, norm)


@register_operation("ttnn.moreh_clip_grad_norm", golden=_total_norm_golden)
def moreh_clip_grad_norm(
    inputs: Sequence[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False,
    *, total_norm: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """Scale `inputs` in place so that their joint norm is at most `max_norm`, and return the norm that they had.

    The error that `error_if_nonfinite` asks for is the worker's, so it is raised where a result is read.
    """
    check_number("max_norm", max_norm)
    check_number("norm_type", norm_type)
    if not isinstance(inputs, list | tuple) or not inputs:
        raise OpError(f"inputs must be a list of one tensor or more, got {type(inputs).__name__}")
    named = {f"inputs[{place}]": tensor for place, tensor in enumerate(inputs)}
    check_operands({**named, "total_norm": total_norm}, compute_kernel_config)
    for name, tensor in named.items():
        if len(tensor.shape) < 4:
            card_limit(f"{name} has shape {list(tensor.shape)}; the card takes rank 4 or more")
    spec = result_spec("total_norm", total_norm, inputs[0].spec, memory_config, (1, 1))

    def kernel(*grads: Array) -> list[Array]:
        norm = p_norm(np.concatenate(grads, None), norm_type)
        if error_if_nonfinite and not np.isfinite(norm):
            raise OpError(f"the total norm is {norm}, so the gradients cannot be clipped")
        scale = np.minimum(max_norm / (norm + 1e-6), 1)
        return [np.full(spec.dims, norm), *(grad * scale for grad in grads)]

    norm: Tensor = launch_op(kernel, inputs, [spec, *(each.spec for each in inputs)], out=[total_norm, *inputs])[0]
    return norm
