"""Sums, means, norms and running sums, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.backward.moreh.operands import (
    BFLOAT16,
    ComputeConfig,
    Output,
    check_operands,
    require_fit,
    unsigned_axis,
)
from opreg.ops.backward.moreh.programs import Stages, program
from opreg.ops.programs.reductions import accumulate
from opreg.ops.rules import card_reductions, checks
from opreg.ops.rules.checks import check_number, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import Engine, engine_of, pack
from opreg.ops.rules.statistics import Axes, Dim, average, listed, running, total, wide
from opreg.tensor import (
    Array,
    DataType,
    Dims,
    Held,
    MemoryConfig,
    Packed,
    Tensor,
    TensorSpec,
    integers,
)
from opreg.tensor.packed import packed

Kind = Literal["Sum", "Mean", "Norm", "count", "powers"]  # a program, or one of the two norms that take several

_SUMMABLE = (DataType.BFLOAT16, DataType.INT32)
_SCANNABLE = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.INT32, DataType.UINT32)


def _axes(dim: Dim, rank: int, axis: Callable[[int, int], int] = checks.axis) -> Dims:
    """No `dim`, or an empty list, is every dimension."""
    return tuple(sorted({axis(each, rank) for each in listed(dim)} or range(rank)))


def _reduced(dims: Dims, axes: Dims, keepdim: bool = True) -> Dims:
    """The last two dimensions stay even without `keepdim`, since dropping one would move elements between tiles."""
    kept = (axis for axis in range(len(dims)) if keepdim or axis not in axes or axis >= len(dims) - 2)
    return tuple(1 if axis in axes else dims[axis] for axis in kept)


def _check_reduced(name: str, tensor: TensorSpec | None, dims: Dims) -> None:
    require_fit(name, tensor, dims)
    if tensor is not None and (1, 1, *tensor.dims)[-2:] != (1, 1, *dims)[-2:]:
        card_limit(f"{name} has shape {list(tensor.dims)}; the card needs it to end in {list(dims[-2:])}")


@cached_rule
def reduction_plan(
    reduce: Callable[..., Any], kind: Kind, dtypes: Sequence[DataType], x: TensorSpec, dim: Dim, keepdim: bool,
    out: Output, config: ComputeConfig,
) -> Plan:  # fmt: skip
    """`reduce` takes the op's `p` or `divisor` if it has one, then the values, the axes and the result's dtype."""
    check_operands({"input": x}, [out], config, dtypes)
    axes = _axes(dim, len(x.dims), unsigned_axis)
    shape = _reduced(x.dims, axes, keepdim)
    _check_reduced("output", out.given, shape)
    spec = out.spec(x, shape)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        stages = Stages(card, out.memory_config, config)
        if kind == "powers":
            return stages.power(stages.reduce("Sum", stages.power(x), axes), spec)
        if kind == "count" and len(axes) > 1:
            return stages.reduce("Sum", stages.reduce("Norm", x, axes[-1:]), axes[:-1], spec)
        return stages.reduce("Norm" if kind == "count" else kind, x, axes, spec)

    def kernel(*operands: Any) -> Any:
        return reduce(*operands, axes, spec.dtype).reshape(spec.dims)

    def card_kernel(_: Sequence[Run], *operands: Any) -> Any:
        *divisor, values = operands
        if any(divisor):  # which no card takes
            return kernel(*operands)
        for axis in reversed(axes):
            values = pack(_on_card(engine_of(config), values, axis - len(x.dims), kind == "Mean"), x.dtype)
        return pack(values.reshape(spec.dims), spec.dtype)

    is_summed = kind in ("Sum", "Mean") and x.dtype is DataType.BFLOAT16
    return Plan(spec, kernel, steps, packed=True, card_kernel=card_kernel if is_summed else None)


def _on_card(engine: Engine, x: Held, axis: int, is_mean: bool) -> Array:
    """What one program leaves in the registers. Unlike `ttnn.sum`, it heeds the fidelity along rows too."""
    share = 1 / x.shape[axis] if is_mean else 1
    scaler = card_reductions.truncated(share)
    if axis == -1:
        return engine.product(x, pack(np.full((x.shape[-1], 1), share, np.float32), DataType.BFLOAT16))
    if axis == -2:
        return card_reductions.sum_columns(engine, x, scaler)
    if is_mean:
        return engine.multiply(card_reductions.sum_in_l1(engine, x, axis, DataType.BFLOAT16), scaler)
    return card_reductions.sum_across(engine, x, axis)


def _sum(x: Held, axes: Axes, dtype: DataType) -> Any:
    return total(x, axes, 1, dtype)


def _mean(divisor: float | None, x: Held, axes: Axes, dtype: DataType) -> Any:
    return average(x, axes, 1, dtype) if divisor is None else total(x, axes) / divisor


def p_norm(p: float, x: Held, axes: Axes | None, _: DataType | None = None) -> Any:
    size = np.abs(x, dtype=np.float64)
    if math.isinf(p):
        return size.max(axes, initial=0) if p > 0 else size.min(axes, initial=np.inf)
    return (size**p).sum(axes) ** (1 / p) if p else np.count_nonzero(size, axes)


def _golden(
    input: Array, dim: Dim, keepdim: bool, output: Array | None, p: float | None = None, divisor: int | None = 1
) -> Array:
    """A norm if the op has a `p`, a mean if it has a `divisor`, and otherwise a sum."""
    axes = _axes(dim, input.ndim)
    shape = _reduced(input.shape, axes, keepdim)
    rows = np.moveaxis(input.astype(wide(input)), axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
    result = rows.sum(1) if p is None else np.linalg.norm(rows, p, 1)
    result = result if divisor == 1 else result / (divisor or rows.shape[1])
    return np.reshape(result, shape if output is None else output.shape)


@register_operation("ttnn.moreh_sum", golden=_golden, pure=True, writes="output")
def moreh_sum(
    input: Tensor, dim: Dim = None,
    *, keepdim: bool = False, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The sum over `dim`. The last two dimensions are kept even without `keepdim`."""
    out = Output.of("output", output, memory_config)
    plan = reduction_plan(_sum, "Sum", _SUMMABLE, input.spec, dim, keepdim, out, compute_kernel_config)
    return launch_plan(plan, [input], out=output)


@register_operation("ttnn.moreh_mean", golden=_golden, pure=True, writes="output")
def moreh_mean(
    input: Tensor,
    *, dim: Dim = None, keepdim: bool = False, divisor: int | None = None, output: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The mean over `dim`. The last two dimensions are kept even without `keepdim`."""
    if divisor is not None:
        check_number("divisor", divisor)
        card_limit(f"divisor is {divisor}; the card takes only None")
    out = Output.of("output", output, memory_config)
    plan = reduction_plan(_mean, "Mean", BFLOAT16, input.spec, dim, keepdim, out, compute_kernel_config)
    return launch_plan(plan, [input], out=output, args=[divisor])


@register_operation("ttnn.moreh_norm", golden=_golden, pure=True, writes="output")
def moreh_norm(
    input: Tensor, p: float,
    *, dim: Dim = None, keepdim: bool = False, output: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The vector `p`-norm over `dim`. The last two dimensions are kept even without `keepdim`."""
    check_number("p", p)
    out = Output.of("output", output, memory_config)
    kind: Kind = "Norm" if math.isinf(p) else "powers" if p else "count"
    plan = reduction_plan(p_norm, kind, _SUMMABLE, input.spec, dim, keepdim, out, compute_kernel_config)
    return launch_plan(plan, [input], out=output, args=[p])


@cached_rule
def abs_pow_plan(x: TensorSpec, out: Output, config: ComputeConfig) -> Plan:
    check_operands({"input": x}, [out], config, _SUMMABLE)
    spec = out.spec(x)
    return Plan(
        spec,
        lambda p, values: np.reshape(np.abs(values, dtype=np.float64) ** p, spec.dims),
        lambda card, x: Stages(card, None, config).power(x, spec),
    )


@register_operation(
    "ttnn.moreh_abs_pow", golden=lambda input, p: np.float_power(np.fabs(input), p), pure=True, writes="output"
)
def moreh_abs_pow(
    input: Tensor, p: float,
    *, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`abs(input) ** p`."""
    check_number("p", p)
    plan = abs_pow_plan(input.spec, Output.of("output", output, memory_config), compute_kernel_config)
    return launch_plan(plan, [input], out=output, args=[p])


@cached_rule
def spreading_plan(
    grad: TensorSpec, x: TensorSpec | None, shape: Sequence[int] | None, dim: Dim, is_mean: bool,
    out: Output, config: ComputeConfig,
) -> Plan:  # fmt: skip
    """Give each element the gradient of the sum or mean that it went into. `shape`, `x` or `out` says how many."""
    check_operands({"output_grad": grad, "input": x}, [out], config)
    if shape is not None:
        dims = integers(shape, "input_grad_shape")
    elif like := x or out.given:
        dims = like.dims
    else:
        other = "input_grad_shape" if is_mean else "input"
        raise OpError(f"{other} and input_grad are both None; one is needed, for the gradient's shape")
    axes = _axes(dim, len(dims))
    kept, count = _reduced(dims, axes), math.prod(dims[axis] for axis in axes) if is_mean else 1
    _check_reduced("output_grad", grad, kept)
    spec = out.spec(grad, dims)
    name, constants = ("MeanBackward", 3) if is_mean else ("SumBackward", 1)
    run = program("map", name, grad, config, output_grad=2, constants=constants, input_grad=2)

    def kernel(g: Array) -> Held:
        shares = np.atleast_1d(g.reshape(kept) / count)
        if spec.dtype is not DataType.BFLOAT16:
            return np.broadcast_to(shares, dims or (1,)).reshape(spec.dims)
        codes = np.broadcast_to(packed(shares, DataType.BFLOAT16).codes, dims or (1,))
        return Packed(codes, DataType.BFLOAT16, codes.shape[-1]).reshape(spec.dims)

    return Plan(spec, kernel, run)


def _sum_backward_golden(output_grad: Array, input: Array | None, dim: Dim, input_grad: Array | None) -> Array:
    ones = np.ones_like(input_grad if input is None else input, np.float64)
    return np.asarray(ones * output_grad.reshape(ones.sum(_axes(dim, ones.ndim), keepdims=True).shape))


@register_operation("ttnn.moreh_sum_backward", golden=_sum_backward_golden, pure=True, writes="input_grad")
def moreh_sum_backward(
    output_grad: Tensor,
    *, input: Tensor | None = None, dim: Dim = None, keepdim: bool = False, input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a sum, in the shape of `input` or `input_grad`. `output_grad` may be of either `keepdim`."""
    out = Output.of("input_grad", input_grad, memory_config)
    plan = spreading_plan(output_grad.spec, spec_of(input), None, dim, False, out, compute_kernel_config)
    return launch_plan(plan, [output_grad], out=input_grad)


def _mean_backward_golden(
    output_grad: Array, dim: Dim, input_grad_shape: Sequence[int] | None, input_grad: Array | None
) -> Array:
    model = None if input_grad_shape is None else np.empty(tuple(input_grad_shape))
    spread = _sum_backward_golden(output_grad, model, dim, input_grad)
    return spread * (output_grad.size / max(spread.size, 1))


@register_operation("ttnn.moreh_mean_backward", golden=_mean_backward_golden, pure=True, writes="input_grad")
def moreh_mean_backward(
    output_grad: Tensor,
    *, dim: Dim = None, keepdim: bool = False, input_grad_shape: Sequence[int] | None = None,
    input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a mean, in `input_grad_shape` or `input_grad`. `output_grad` may be of either `keepdim`."""
    out = Output.of("input_grad", input_grad, memory_config)
    plan = spreading_plan(output_grad.spec, None, input_grad_shape, dim, True, out, compute_kernel_config)
    return launch_plan(plan, [output_grad], out=input_grad)


@cached_rule
def p_norm_grad_plan(
    x: TensorSpec, y: TensorSpec, grad: TensorSpec, dim: Dim, out: Output, config: ComputeConfig
) -> Plan:
    check_operands({"input": x, "output": y, "output_grad": grad}, [out], config)
    axes = _axes(dim, len(x.dims))
    kept = _reduced(x.dims, axes)
    require_fit("output", y, kept)
    require_fit("output_grad", grad, kept)
    spec = out.spec(x)

    def kernel(p: float, values: Array, norms: Array, g: Array) -> Array:
        ratio = np.abs(values, dtype=np.float64) / norms.reshape(kept)
        share = (ratio == 1) / (ratio == 1).sum(axes, keepdims=True) if math.isinf(p) else ratio ** (p - 1)
        return np.where((values == 0) | (p == 0), 0, g.reshape(kept) * np.sign(values) * share).reshape(spec.dims)

    return Plan(spec, kernel, program("map", "NormBackward", grad, config, axes, inputs=4, input_grad=1, sums=8))


def _norm_backward_golden(input: Array, output: Array, output_grad: Array, p: float, dim: Dim) -> Array:
    y, g = (_sum_backward_golden(each, input, dim, None) for each in (output, output_grad))
    if math.isinf(p):
        ties = np.fabs(input) == y
        return np.asarray(g * np.sign(input) * ties / ties.sum(_axes(dim, input.ndim), keepdims=True))
    return np.where((input == 0) | (p == 0), 0, g * input * np.fabs(input, dtype=np.float64) ** (p - 2) / y ** (p - 1))


@register_operation("ttnn.moreh_norm_backward", golden=_norm_backward_golden, pure=True, writes="input_grad")
def moreh_norm_backward(
    input: Tensor, output: Tensor, output_grad: Tensor, p: float,
    *, dim: Dim = None, keepdim: bool = False, input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a `p`-norm, from its input and output. The output and its gradient may be of either `keepdim`."""
    check_number("p", p)
    out = Output.of("input_grad", input_grad, memory_config)
    plan = p_norm_grad_plan(input.spec, output.spec, output_grad.spec, dim, out, compute_kernel_config)
    return launch_plan(plan, [input, output, output_grad], out=input_grad, args=[p])


@cached_rule
def cumsum_plan(x: TensorSpec, dim: int, out: Output, reverse: bool) -> Plan:
    check_operands({"the input": x}, [out], None, _SCANNABLE)
    axis, spec = checks.axis(dim, len(x.dims)), out.spec(x)

    def card_kernel(_: Sequence[Run], values: Held) -> Array:
        return pack(card_reductions.running(np.add, values, axis, reverse), spec.dtype).reshape(spec.dims)

    return Plan(
        spec,
        lambda values: running(np.add, values, axis, reverse, spec.dtype).reshape(spec.dims),
        lambda card, x: accumulate(card, x, axis, spec, config=("sum", reverse)),
        packed=True,
        card_kernel=card_kernel if x.dtype in checks.MATH_FLOATS else None,
    )


@register_operation(
    "ttnn.moreh_cumsum", golden=lambda x, dim: np.add.accumulate(x, dim, wide(x)), pure=True, writes="output"
)
def moreh_cumsum(
    input: Tensor, dim: int, *, output: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The running sum along `dim`."""
    plan = cumsum_plan(input.spec, dim, Output.of("output", output, memory_config), reverse=False)
    return launch_plan(plan, [input], out=output)


def _cumsum_backward_golden(g: Array, dim: int) -> Any:
    return g.sum(dim, wide(g), keepdims=True) - g.cumsum(dim, wide(g)) + g


@register_operation("ttnn.moreh_cumsum_backward", golden=_cumsum_backward_golden, pure=True, writes="input_grad")
def moreh_cumsum_backward(
    output_grad: Tensor, dim: int, *, input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The gradient of a running sum, which is the running sum from the far end."""
    plan = cumsum_plan(output_grad.spec, dim, Output.of("input_grad", input_grad, memory_config), reverse=True)
    return launch_plan(plan, [output_grad], out=input_grad)
