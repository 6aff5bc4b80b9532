"""Sums, means, norms and running sums, and their gradients. `compute_kernel_config` is a speed hint to all of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.moreh.operands import check_operands, require_fit, result_spec, unsigned_axis
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_number, present
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.statistics import wide
from opreg.tensor import Array, DataType, Dims, MemoryConfig, Tensor, integers

Dim: TypeAlias = int | Sequence[int] | None

_SUMMABLE = (DataType.BFLOAT16, DataType.INT32)
_SCANNABLE = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.INT32, DataType.UINT32)


def _axes(dim: Dim, rank: int, axis: Callable[[int, int], int] = checks.axis) -> Dims:
    """No `dim`, or an empty list, is every dimension."""
    dims = [] if dim is None else dim if isinstance(dim, Sequence) else [dim]
    return tuple(sorted({axis(each, rank) for each in dims} or range(rank)))


def _reduced(dims: Dims, axes: Dims, keepdim: bool = True) -> Dims:
    """The last two dimensions stay even without `keepdim`, since dropping one would move elements between tiles."""
    kept = (axis for axis in range(len(dims)) if keepdim or axis not in axes or axis >= len(dims) - 2)
    return tuple(1 if axis in axes else dims[axis] for axis in kept)


def _check_reduced(name: str, tensor: Tensor | None, dims: Dims) -> None:
    require_fit(name, tensor, dims)
    if tensor is not None and (1, 1, *tensor.shape)[-2:] != (1, 1, *dims)[-2:]:
        card_limit(
            f"{name} has shape {list(tensor.shape)}; the card needs its last two dimensions to be {list(dims[-2:])}"
        )


def _reduce(
    reduce: Callable[[Array, Dims], Any], input: Tensor, dim: Dim, keepdim: bool, output: Tensor | None,
    memory_config: MemoryConfig | None,
) -> Tensor:  # fmt: skip
    axes = _axes(dim, len(input.shape), unsigned_axis)
    shape = _reduced(input.spec.dims, axes, keepdim)
    _check_reduced("output", output, shape)
    spec = result_spec("output", output, input.spec, memory_config, shape)
    return launch_op(lambda x: np.reshape(reduce(x, axes), spec.dims), [input], spec, out=output)


def _reduction_golden(reduce: Callable[..., Any]) -> Callable[..., Array]:
    """`reduce` takes a row for each result, then `p` or `divisor` if the op has one."""

    def golden(
        input: Array, dim: Dim, keepdim: bool, output: Array | None, p: float = 1, divisor: int | None = None
    ) -> Array:
        axes = _axes(dim, input.ndim)
        shape = _reduced(input.shape, axes, keepdim)
        rows = np.moveaxis(input.astype(wide(input)), axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
        return np.reshape(reduce(rows, p, divisor), shape if output is None else output.shape)

    return golden


@register_operation("ttnn.moreh_sum", golden=_reduction_golden(lambda rows, *_: rows.sum(1)), pure=True)
def moreh_sum(
    input: Tensor, dim: Dim = None,
    *, keepdim: bool = False, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The sum over `dim`. The last two dimensions are kept even without `keepdim`."""
    check_operands({"input": input, "output": output}, compute_kernel_config, _SUMMABLE)
    return _reduce(lambda x, axes: x.sum(axes, wide(x)), input, dim, keepdim, output, memory_config)


@register_operation(
    "ttnn.moreh_mean", golden=_reduction_golden(lambda rows, _, n: rows.sum(1) / n if n else rows.mean(1)), pure=True
)
def moreh_mean(
    input: Tensor,
    *, dim: Dim = None, keepdim: bool = False, divisor: int | None = None, output: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The mean over `dim`. The last two dimensions are kept even without `keepdim`."""
    check_operands({"input": input, "output": output}, compute_kernel_config)
    if divisor is not None:
        check_number("divisor", divisor)
        card_limit(f"divisor is {divisor}; the card takes only None")

    def mean(x: Array, axes: Dims) -> Any:
        return x.sum(axes, np.float64) / (math.prod(x.shape[axis] for axis in axes) if divisor is None else divisor)

    return _reduce(mean, input, dim, keepdim, output, memory_config)


def p_norm(x: Array, p: float, axes: Dims | None = None) -> Any:
    size = np.abs(x, dtype=np.float64)
    if math.isinf(p):
        return size.max(axes, initial=0) if p > 0 else size.min(axes, initial=np.inf)
    return (size**p).sum(axes) ** (1 / p) if p else np.count_nonzero(size, axes)


@register_operation(
    "ttnn.moreh_norm", golden=_reduction_golden(lambda rows, p, _: np.linalg.norm(rows, p, 1)), pure=True
)
def moreh_norm(
    input: Tensor, p: float,
    *, dim: Dim = None, keepdim: bool = False, output: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The vector `p`-norm over `dim`. The last two dimensions are kept even without `keepdim`."""
    check_number("p", p)
    check_operands({"input": input, "output": output}, compute_kernel_config, _SUMMABLE)
    return _reduce(lambda x, axes: p_norm(x, p, axes), input, dim, keepdim, output, memory_config)


@register_operation("ttnn.moreh_abs_pow", golden=lambda input, p: np.float_power(np.fabs(input), p), pure=True)
def moreh_abs_pow(
    input: Tensor, p: float,
    *, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`abs(input) ** p`."""
    check_number("p", p)
    check_operands({"input": input, "output": output}, compute_kernel_config, _SUMMABLE)
    spec = result_spec("output", output, input.spec, memory_config)
    return launch_op(lambda x: np.reshape(np.abs(x, dtype=np.float64) ** p, spec.dims), [input], spec, out=output)


def _spread(
    grad: Tensor, shape: Dims, dim: Dim, input_grad: Tensor | None, memory_config: MemoryConfig | None, *, mean: bool
) -> Tensor:
    """Give each element the gradient of the sum or mean that it went into."""
    axes = _axes(dim, len(shape))
    kept, count = _reduced(shape, axes), math.prod(shape[axis] for axis in axes) if mean else 1
    _check_reduced("output_grad", grad, kept)
    spec = result_spec("input_grad", input_grad, grad.spec, memory_config, shape)
    return launch_op(
        lambda g: np.broadcast_to(g.reshape(kept) / count, shape).reshape(spec.dims), [grad], spec, out=input_grad
    )


def _sum_backward_golden(output_grad: Array, input: Array | None, dim: Dim, input_grad: Array | None) -> Array:
    ones = np.ones_like(input_grad if input is None else input, np.float64)
    return np.asarray(ones * output_grad.reshape(ones.sum(_axes(dim, ones.ndim), keepdims=True).shape))


@register_operation("ttnn.moreh_sum_backward", golden=_sum_backward_golden, pure=True)
def moreh_sum_backward(
    output_grad: Tensor,
    *, input: Tensor | None = None, dim: Dim = None, keepdim: bool = False, input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a sum, in the shape of `input` or `input_grad`. `output_grad` may be of either `keepdim`."""
    check_operands({"output_grad": output_grad, "input": input, "input_grad": input_grad}, compute_kernel_config)
    if not (models := present(input, input_grad)):
        raise OpError("input and input_grad are both None; one is needed, for the gradient's shape")
    return _spread(output_grad, models[0].spec.dims, dim, input_grad, memory_config, mean=False)


def _mean_backward_golden(
    output_grad: Array, dim: Dim, input_grad_shape: Sequence[int] | None, input_grad: Array | None
) -> Array:
    model = None if input_grad_shape is None else np.empty(tuple(input_grad_shape))
    spread = _sum_backward_golden(output_grad, model, dim, input_grad)
    return spread * (output_grad.size / max(spread.size, 1))


@register_operation("ttnn.moreh_mean_backward", golden=_mean_backward_golden, pure=True)
def moreh_mean_backward(
    output_grad: Tensor,
    *, dim: Dim = None, keepdim: bool = False, input_grad_shape: Sequence[int] | None = None,
    input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a mean, in `input_grad_shape` or `input_grad`. `output_grad` may be of either `keepdim`."""
    check_operands({"output_grad": output_grad, "input_grad": input_grad}, compute_kernel_config)
    if input_grad_shape is None:
        if input_grad is None:
            raise OpError("input_grad_shape and input_grad are both None; one is needed, for the gradient's shape")
        input_grad_shape = input_grad.shape
    return _spread(
        output_grad, integers(input_grad_shape, "input_grad_shape"), dim, input_grad, memory_config, mean=True
    )


def _norm_backward_golden(input: Array, output: Array, output_grad: Array, p: float, dim: Dim) -> Array:
    y, g = (_sum_backward_golden(each, input, dim, None) for each in (output, output_grad))
    if math.isinf(p):
        ties = np.fabs(input) == y
        return np.asarray(g * np.sign(input) * ties / ties.sum(_axes(dim, input.ndim), keepdims=True))
    return np.where((input == 0) | (p == 0), 0, g * input * np.fabs(input, dtype=np.float64) ** (p - 2) / y ** (p - 1))


@register_operation("ttnn.moreh_norm_backward", golden=_norm_backward_golden, pure=True)
def moreh_norm_backward(
    input: Tensor, output: Tensor, output_grad: Tensor, p: float,
    *, dim: Dim = None, keepdim: bool = False, input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The gradient of a `p`-norm, from its input and output. The output and its gradient may be of either `keepdim`."""
    check_number("p", p)
    tensors = {"input": input, "output": output, "output_grad": output_grad}
    check_operands({**tensors, "input_grad": input_grad}, compute_kernel_config)
    axes = _axes(dim, len(input.shape))
    kept = _reduced(input.spec.dims, axes)
    require_fit("output", output, kept)
    require_fit("output_grad", output_grad, kept)
    spec = result_spec("input_grad", input_grad, input.spec, memory_config)

    def kernel(x: Array, y: Array, g: Array) -> Array:
        ratio = np.abs(x, dtype=np.float64) / y.reshape(kept)
        share = (ratio == 1) / (ratio == 1).sum(axes, keepdims=True) if math.isinf(p) else ratio ** (p - 1)
        return np.where((x == 0) | (p == 0), 0, g.reshape(kept) * np.sign(x) * share).reshape(spec.dims)

    return launch_op(kernel, list(tensors.values()), spec, out=input_grad)


def _scan(name: str, input: Tensor, dim: int, output: Tensor | None, config: MemoryConfig | None, step: int) -> Tensor:
    check_operands({"the input": input, name: output}, None, _SCANNABLE)
    order = (*[slice(None)] * checks.axis(dim, len(input.shape)), slice(None, None, step))
    spec = result_spec(name, output, input.spec, config)
    return launch_op(lambda x: x[order].cumsum(dim, wide(x))[order].reshape(spec.dims), [input], spec, out=output)


@register_operation("ttnn.moreh_cumsum", golden=lambda x, dim: np.add.accumulate(x, dim, wide(x)), pure=True)
def moreh_cumsum(
    input: Tensor, dim: int, *, output: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The running sum along `dim`."""
    return _scan("output", input, dim, output, memory_config, 1)


@register_operation(
    "ttnn.moreh_cumsum_backward",
    golden=lambda g, dim: g.sum(dim, wide(g), keepdims=True) - g.cumsum(dim, wide(g)) + g,
    pure=True,
)
def moreh_cumsum_backward(
    output_grad: Tensor, dim: int, *, input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The gradient of a running sum, which is the running sum from the far end."""
    return _scan("input_grad", output_grad, dim, input_grad, memory_config, -1)
