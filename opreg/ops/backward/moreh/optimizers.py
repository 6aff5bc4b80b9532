"""One step of an optimiser, and gradient clipping. `compute_kernel_config` changes none of their values.

An output may be the input that it replaces, which updates that in place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.errors import OpError
from opreg.ops.backward.gradients import destination
from opreg.ops.backward.moreh.operands import BFLOAT16, NARROW_FLOATS, ComputeConfig, Output, check_operands
from opreg.ops.backward.moreh.programs import Stages, program
from opreg.ops.backward.moreh.reductions import p_norm
from opreg.ops.programs import elementwise
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import check_number, specs_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec

_SGD_INPUTS, _SGD_OUTPUTS = ("param_in", "grad", "momentum_buffer_in"), ("param_out", "momentum_buffer_out")
_ADAM_INPUTS = "param_in", "grad", "exp_avg_in", "exp_avg_sq_in", "max_exp_avg_sq_in"
_ADAM_OUTPUTS = "param_out", "exp_avg_out", "exp_avg_sq_out", "max_exp_avg_sq_out"


@cached_rule
def step_plan(
    optimizer: str, inputs: Sequence[Any], out: Sequence[Output], count: int, config: ComputeConfig
) -> Plan[list[TensorSpec | None]]:
    """The update takes the inputs in float64 and the settings by name. Only its first `count` outputs exist."""
    is_sgd = optimizer == "Sgd"
    update: Callable[..., list[Array]] = _sgd if is_sgd else _adam
    dtypes, names = (BFLOAT16, _SGD_INPUTS) if is_sgd else (NARROW_FLOATS, _ADAM_INPUTS)
    named, param, absent = dict(zip(names, inputs, strict=False)), inputs[0], [None] * (len(out) - count)
    check_operands(named, out, config, dtypes)
    for name, spec in named.items():
        checks.require_shape(name, spec, *param.dims)
    specs = [destination(each.name, each.given, placement.output_spec(param, each.memory_config)) for each in out]

    def kernel(settings: dict[str, float], *arrays: Array) -> list[Array | None]:
        return [*update(*(each.astype(np.float64) for each in arrays), **settings)[:count], *absent]

    if optimizer == "Adam" and param.dtype is not DataType.BFLOAT16:
        card_warning(f"param_in is {param.dtype.name}; the card takes that in moreh_adamw, and here only BFLOAT16")
    tiles = {"inputs": 6, "outputs": 4, "sums": 9} if is_sgd else {"inputs": 5, "outputs": 4, "sums": 14}
    if is_sgd and (done := _tiles_updated_by_sgd(param)) != param.num_pages:
        card_warning(f"param_in, {list(param.dims)}, is not whole tiles: a card updates {done} of {param.num_pages}")
        tiles = tiles if done else {}
    return Plan([*specs[:count], *absent], kernel, program("map", optimizer, param, config, **tiles))


def _tiles_updated_by_sgd(param: TensorSpec) -> int:
    """TT-NN counts them from the shape without its padding, and rounds down."""
    height, width = (1, 1, *param.dims)[-2:]
    matrices = math.prod(param.padded_shape) // max(height * width, 1)
    return matrices * (height // TILE_SIZE) * (width // TILE_SIZE)


def _numbers(**settings: float) -> dict[str, float]:
    for name, value in settings.items():
        check_number(name, value)
    return settings


def _sgd(
    param: Array, g: Array, old: Array | None = None,
    *, lr: float, momentum: float, dampening: float, weight_decay: float, nesterov: bool,
) -> list[Array]:  # fmt: skip
    g = g + weight_decay * param
    buffer = g if old is None else momentum * old + (1 - dampening) * g
    return [param - lr * (g + momentum * buffer if nesterov and momentum else buffer), buffer]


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


@register_operation("ttnn.moreh_sgd", golden=_sgd_golden, pure=True, writes=_SGD_OUTPUTS)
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
    settings = _numbers(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
    inputs, out = [param_in, grad, momentum_buffer_in][: 3 if resumes else 2], [param_out, momentum_buffer_out]
    outputs = tuple(map(Output.of, _SGD_OUTPUTS, out, (param_out_memory_config, momentum_buffer_out_memory_config)))
    count = 2 if momentum else 1
    plan = step_plan("Sgd", specs_of(inputs), outputs, count, compute_kernel_config)
    return launch_plan(plan, inputs, out=out, args=[settings | {"nesterov": bool(nesterov)}])


def _adam(
    param: Array, g: Array, mean: Array, square: Array, peak: Array | None = None,
    *, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, step: int, decoupled: bool,
) -> list[Array]:  # fmt: skip
    if decoupled:
        param = param * (1 - lr * weight_decay)
    else:
        g = g + weight_decay * param
    mean, square = beta1 * mean + (1 - beta1) * g, beta2 * square + (1 - beta2) * g * g
    peak = square if peak is None else np.maximum(peak, square)
    spread = np.sqrt(peak) / np.sqrt(1 - beta2**step) + eps
    return [param - lr * mean / (1 - beta1**step) / spread, mean, square, peak]


def _adam_golden(
    decoupled: bool, param: Array, grad: Array, m: Array, v: Array, lr: float, beta1: float, beta2: float,
    eps: float, weight_decay: float, step: int, amsgrad: bool, max_exp_avg_sq_in: Array,
) -> list[Array | None]:  # fmt: skip
    decay = weight_decay * param.astype(np.float64)
    grad = grad + (not decoupled) * decay
    m, v = m + (grad - m) * (1 - beta1), v + (grad**2 - v) * (1 - beta2)
    peak = np.fmax(max_exp_avg_sq_in, v) if amsgrad else v
    move = m / (1 - beta1**step) / (np.sqrt(peak / (1 - beta2**step)) + eps)
    return [param - lr * (move + decoupled * decay), m, v, peak if amsgrad else None]


def _adam_step(
    state: Sequence[Tensor | None], out: Sequence[Tensor | None], settings: dict[str, float], amsgrad: bool,
    memory_config: MemoryConfig | None, config: ComputeConfig,
) -> list[Tensor | None]:  # fmt: skip
    if amsgrad and state[4] is None:
        raise OpError("max_exp_avg_sq_in is None, and is needed when amsgrad is True")
    inputs = state if amsgrad else state[:4]
    outputs = tuple(map(Output.of, _ADAM_OUTPUTS, out, [memory_config] * 4))
    plan = step_plan(
        "AdamWDevice" if settings["decoupled"] else "Adam", specs_of(inputs), outputs, len(inputs) - 1, config
    )
    return launch_plan(plan, inputs, out=out, args=[settings])


@register_operation("ttnn.moreh_adam", golden=partial(_adam_golden, False), pure=True, writes=_ADAM_OUTPUTS)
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
    state = param_in, grad, exp_avg_in, exp_avg_sq_in, max_exp_avg_sq_in
    out = param_out, exp_avg_out, exp_avg_sq_out, max_exp_avg_sq_out
    settings = _numbers(lr=lr, beta1=beta1, beta2=beta2, eps=eps, weight_decay=weight_decay, step=step, decoupled=False)
    return _adam_step(state, out, settings, amsgrad, memory_config, compute_kernel_config)


@register_operation("ttnn.moreh_adamw", golden=partial(_adam_golden, True), pure=True, writes=_ADAM_OUTPUTS)
def moreh_adamw(
    param_in: Tensor, grad: Tensor, exp_avg_in: Tensor, exp_avg_sq_in: Tensor, lr: float = 1e-3, beta1: float = 0.9,
    beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 1e-2, step: int = 0, amsgrad: bool = False,
    *, max_exp_avg_sq_in: Tensor | None = None, param_out: Tensor | None = None, exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None, max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A step of PyTorch's AdamW, which is `moreh_adam` with the decay applied to the parameter itself."""
    state = param_in, grad, exp_avg_in, exp_avg_sq_in, max_exp_avg_sq_in
    out = param_out, exp_avg_out, exp_avg_sq_out, max_exp_avg_sq_out
    settings = _numbers(lr=lr, beta1=beta1, beta2=beta2, eps=eps, weight_decay=weight_decay, step=step, decoupled=True)
    return _adam_step(state, out, settings, amsgrad, memory_config, compute_kernel_config)


@cached_rule
def clip_plan(inputs: list[TensorSpec], out: Output, config: ComputeConfig) -> Plan[list[TensorSpec]]:
    named = {f"inputs[{place}]": each for place, each in enumerate(inputs)}
    check_operands(named, [out], config)
    for name, each in named.items():
        if len(each.dims) < 4:
            card_limit(f"{name} has shape {list(each.dims)}; the card takes rank 4 or more")
    spec = out.spec(inputs[0], (1, 1))

    def kernel(max_norm: float, norm_type: float, error_if_nonfinite: bool, *grads: Array) -> list[Array]:
        norm = p_norm(norm_type, np.concatenate(grads, None), None)
        if error_if_nonfinite and not np.isfinite(norm):
            raise OpError(f"the total norm is {norm}, so the gradients cannot be clipped")
        scale = np.minimum(max_norm / (norm + 1e-6), 1)
        return [np.full(spec.dims, norm), *(grad * scale for grad in grads)]

    def steps(card: Card, *grads: CardTensor) -> list[CardTensor]:
        like, cores, number = inputs[0], card.grid.x * card.grid.y, TensorSpec([1], spec.dtype, Layout.TILE)
        groups = [grads[first : first + cores] for first in range(0, len(grads), cores)]  # a core takes one tensor
        sums = card.allocate(Stages(card, out.memory_config, config).temporary(grads[0], (len(grads), 1, 1)))
        for group in groups:
            run = program("reduce", "ClipGradNormStep1", like, input=1, constants=4, output=1, powers=6)
            card.run(run, group, sums)
        norm = card.run(program("reduce", "ClipGradNormStep2", like, inputs=2, output=1, powers=4), [sums], spec)
        limit, padded = card.allocate(number), elementwise.binary(card, norm, None, config="add")
        ratio, one = elementwise.binary(card, limit, padded, config="divide"), card.allocate(number)
        scale = elementwise.binary(card, ratio, one, config="minimum")
        del limit, one
        for group in groups:
            card.run(program("map", "ClipGradNormStep3", like, input=1, scale=1, output=1), [*group, scale])
        return [norm, *grads]

    return Plan([spec, *inputs], kernel, steps)


def _total_norm_golden(inputs: Sequence[Array], norm_type: float, total_norm: Array | None) -> Array:
    norm = np.linalg.norm(np.concatenate(inputs, None, dtype=np.float64), norm_type)
    return np.full((1, 1) if total_norm is None else total_norm.shape, norm)


@register_operation("ttnn.moreh_clip_grad_norm", golden=_total_norm_golden, pure=True, writes=("inputs", "total_norm"))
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
    out, args = Output.of("total_norm", total_norm, memory_config), (max_norm, norm_type, bool(error_if_nonfinite))
    plan = clip_plan([each.spec for each in inputs], out, compute_kernel_config)
    return launch_plan(plan, inputs, out=[total_norm, *inputs], args=args)[0]
