"""Softmax, softmin and log-softmax, and their gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, ParamSpec

import attrs
import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.device.steps import Steps, in_turn
from opreg.ops.backward.moreh.operands import NARROW_FLOATS, ComputeConfig, Output, check_operands, unsigned_axis
from opreg.ops.backward.moreh.programs import program
from opreg.ops.rules import card_softmax, checks, normalizing
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, Array, DataType, Enum, Held, MemoryConfig, Tensor, TensorSpec, ceil_div

_P = ParamSpec("_P")

SMALL_LIMIT = 512 * 1024  # the address below which the buffers of a "small" strategy must end


class SoftmaxOp(Enum):
    SOFTMAX = 0
    SOFTMIN = 1
    LOGSOFTMAX = 2


class Strategy(Enum):
    """How the card divides the work: whether a line fits in L1, and whether it runs across, down or through tiles."""

    NONE = 0
    SMALL_W = 1
    SMALL_H = 2
    LARGE_W = 3
    LARGE_H = 4
    LARGE_C = 5


def _plan(function: Callable[..., Held], axis: int, op: SoftmaxOp, spec: TensorSpec, steps: Steps) -> Plan:
    of_rows = functools.partial(
        function, scale=-1.0 if op is SoftmaxOp.SOFTMIN else 1.0, log=op is SoftmaxOp.LOGSOFTMAX
    )
    dtype = spec.dtype if spec.dtype is DataType.BFLOAT16 else DataType.FLOAT32  # a given output may have other blocks

    def kernel(*operands: Held) -> Held:
        return normalizing.along(axis, of_rows, dtype, *operands).reshape(spec.dims)

    return Plan(spec, kernel, steps, rounded=True, packed=True)


def _checked_axis(rank: int, dim: int, op: SoftmaxOp, strategy: Strategy) -> int:
    checks.hint("op", op, SoftmaxOp)
    checks.hint("strategy", strategy, Strategy)
    axis = unsigned_axis(dim, rank)
    direction = {1: "W", 2: "H"}.get(rank - axis, "C")
    if strategy is not Strategy.NONE and not strategy.name.endswith(direction):
        card_limit(f"strategy is {strategy.name}; for dimension {axis} the card takes one that ends in _{direction}")
    return axis


def _steps(
    x: TensorSpec, axis: int, op: SoftmaxOp, strategy: Strategy, out: TensorSpec, config: ComputeConfig, backward: bool
) -> Steps:
    """A "small" program holds a whole line in L1, and a "large" one reads it several times."""
    name, line = "SoftmaxBackward" if backward else "Softmax", ceil_div((x.dims or (1,))[axis], TILE_SIZE)
    make = functools.partial(program, "reduce", name, x, config, (axis, op, strategy))
    if axis < len(x.dims) - 2:
        return in_turn([make(inputs=2 + 2 * backward, output=2, sums=5 - backward, maximum=not backward)], [out])
    if backward:
        small, large = (
            make(inputs=2 * line, constants=2, output=2, sums=line + 2),
            make(inputs=4, constants=2, output=2, sums=5),
        )
        estimate = (3 * line + 6) * tile_bytes(x.dtype)
    else:
        small, large = (
            make(input=line, constants=3, output=line, sums=2 * line + 3),
            make(input=2, constants=3, output=2, sums=6),
        )
        estimate = sum(each.size for each in small.buffers or ()) - tile_bytes(x.dtype)

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        is_short = card.chip.l1_size - card.chip.l1_allocatable + estimate <= SMALL_LIMIT
        if strategy.name.startswith("SMALL") and not is_short:
            card_warning(f"strategy is {strategy.name}, and a line of {line} tiles is too long for that on the card")
        return card.run(small if is_short and not strategy.name.startswith("LARGE") else large, inputs, out)

    return steps


@cached_rule
def softmax_plan(
    x: TensorSpec, dim: int, op: SoftmaxOp, strategy: Strategy, out: Output, config: ComputeConfig
) -> Plan:
    check_operands({"input_tensor": x}, [out], config, (*NARROW_FLOATS, DataType.FLOAT32))
    if x.dtype is DataType.FLOAT32 and config and not config.fp32_dest_acc_en:
        card_warning("input_tensor is FLOAT32, so the card needs fp32_dest_acc_en in compute_kernel_config")
    axis, spec = _checked_axis(len(x.dims), dim, op, strategy), out.spec(x)
    plan = _plan(normalizing.softmax, axis, op, spec, _steps(x, axis, op, strategy, spec, config, backward=False))

    def card_kernel(runs: Sequence[Run], values: Held) -> Array:
        engine = card_softmax.engine_for(config, x.dtype)
        held = next(iter(runs[-1].buffers or ())).size // tile_bytes(x.dtype)  # the input's buffer
        form = (-1 if op is SoftmaxOp.SOFTMIN else 1, op is SoftmaxOp.LOGSOFTMAX)
        return card_softmax.along(engine, values, axis - len(x.dims), spec.dtype, held, *form).reshape(spec.dims)

    return attrs.evolve(plan, card_kernel=card_kernel)


def _forward_golden(x: Array, dim: int, op: SoftmaxOp) -> Array:
    x = x.astype(np.float64) * (-1 if op is SoftmaxOp.SOFTMIN else 1)
    logs = x - np.logaddexp.reduce(x, dim, keepdims=True)
    return np.asarray(logs if op is SoftmaxOp.LOGSOFTMAX else np.exp(logs))


def _forward(
    input_tensor: Tensor, dim: int,
    *, output_tensor: Tensor | None = None, op: SoftmaxOp = SoftmaxOp.SOFTMAX,
    strategy: Strategy = Strategy.NONE, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""
    out = Output.of("output_tensor", output_tensor, memory_config)
    plan = softmax_plan(input_tensor.spec, dim, op, strategy, out, compute_kernel_config)
    return launch_plan(plan, [input_tensor], out=output_tensor)


@cached_rule
def softmax_grad_plan(
    y: TensorSpec, grad: TensorSpec, dim: int, op: SoftmaxOp, strategy: Strategy, out: Output, config: ComputeConfig
) -> Plan:
    check_operands({"output_tensor": y, "output_grad_tensor": grad}, [out], config, NARROW_FLOATS)
    checks.require_shape("output_grad_tensor", grad, *y.dims)
    axis, spec = _checked_axis(len(y.dims), dim, op, strategy), out.spec(y)
    steps = _steps(y, axis, op, strategy, spec, config, backward=True)
    return _plan(normalizing.softmax_gradient, axis, op, spec, steps)


def _backward_golden(y: Array, g: Array, dim: int, op: SoftmaxOp) -> Array:
    y, g = (np.moveaxis(each, dim, -1).astype(np.float64) for each in (y, g))
    chances, weighted = (np.exp(y), g) if op is SoftmaxOp.LOGSOFTMAX else (y, g * y)
    result = weighted - np.einsum("...i,...j->...i", chances, weighted, optimize=True)
    return np.asarray(np.moveaxis(-result if op is SoftmaxOp.SOFTMIN else result, -1, dim))


def _backward(
    output_tensor: Tensor, output_grad_tensor: Tensor, dim: int,
    *, input_grad_tensor: Tensor | None = None, op: SoftmaxOp = SoftmaxOp.SOFTMAX,
    strategy: Strategy = Strategy.NONE, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""
    y, grad = output_tensor, output_grad_tensor
    out = Output.of("input_grad_tensor", input_grad_tensor, memory_config)
    plan = softmax_grad_plan(y.spec, grad.spec, dim, op, strategy, out, compute_kernel_config)
    return launch_plan(plan, [y, grad], out=input_grad_tensor)


def _for_each_op(name: str, body: Callable[_P, Tensor], golden: Any, writes: str) -> Iterator[Callable[_P, Tensor]]:
    """Register a copy of `body` for each `SoftmaxOp`, with that as the default of its `op`."""
    for op in SoftmaxOp:
        copy = FunctionType(body.__code__, globals())
        copy.__annotations__, copy.__kwdefaults__ = body.__annotations__, {**(body.__kwdefaults__ or {}), "op": op}
        yield register_operation(name.format(op.name.lower()), golden=golden, pure=True, writes=writes)(copy)


moreh_softmax, moreh_softmin, moreh_logsoftmax = _for_each_op(
    "ttnn.moreh_{}", _forward, _forward_golden, "output_tensor"
)
moreh_softmax_backward, moreh_softmin_backward, moreh_logsoftmax_backward = _for_each_op(
    "ttnn.moreh_{}_backward", _backward, _backward_golden, "input_grad_tensor"
)
