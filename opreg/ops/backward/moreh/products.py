"""Matrix products and their gradients. `moreh_linear_backward` itself is in `optional_outputs`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import broadcast, only_required, required_flags, sum_to
from opreg.ops.backward.moreh.operands import (
    NARROW_FLOATS,
    check_operands,
    require_fit,
    require_preallocated,
    result_spec,
)
from opreg.ops.rules import placement
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.checks import present
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import Array, DataType, Dims, MemoryConfig, Tensor, TensorSpec

Specs = list[TensorSpec | None]


def _multiplier(
    config: DeviceComputeKernelConfig | None, left: Tensor, right: Tensor, fidelity: MathFidelity
) -> Callable[..., Array]:
    return card_arithmetic(config, left.dtype, right.dtype, fidelity).multiply


def _default_fidelity(is_dot: bool) -> MathFidelity:
    """The card has a kernel of its own for a dot product."""
    return MathFidelity.HiFi4 if is_dot else MathFidelity.LoFi


def _matrix(values: Array, transposed: bool = False) -> Array:
    """A vector is one row, as it is in a tile."""
    return np.atleast_2d(values).mT if transposed else np.atleast_2d(values)


def _product_shape(a: Dims, b: Dims, transpose_a: bool = False, transpose_b: bool = False) -> Dims:
    rows, inner = (1, 1, *a)[-2:][:: -1 if transpose_a else 1]
    other_inner, columns = (1, 1, *b)[-2:][:: -1 if transpose_b else 1]
    if inner != other_inner:
        raise OpError(
            f"the shapes {list(a)} and {list(b)} have inner dimensions {inner} and {other_inner}, which differ"
        )
    return (*broadcast(a[:-2], b[:-2]), rows, columns)


def _is_dot(a: Dims, b: Dims) -> bool:
    """Two rank-4 rows have no matrix product, and stand for their dot product."""
    return a == b and a[:-1] == (1, 1, 1)


def _product_golden(
    a: Array, b: Array, transpose_input: bool = False, transpose_other: bool = False,
    bias: Array | None = None, output: Array | None = None,
) -> Array:  # fmt: skip
    transpose_other = transpose_other or (not transpose_input and _is_dot(a.shape, b.shape))
    terms = f"...{'ki' if transpose_input else 'ik'},...{'jk' if transpose_other else 'kj'}->...ij"
    result = np.einsum(terms, *np.atleast_2d(a, b), dtype=np.float64, optimize=True)
    result = np.asarray(result if bias is None else result + np.atleast_2d(bias)[..., :1, :])
    return result if output is None else result.reshape(output.shape)


def _product(
    a: Tensor, b: Tensor, transposes: tuple[bool, bool], bias: Tensor | None, output: Tensor | None,
    memory_config: MemoryConfig | None, config: DeviceComputeKernelConfig | None,
) -> Tensor:  # fmt: skip
    check_operands({"the left operand": a, "the right operand": b, "bias": bias, "output": output}, config)
    shape = _product_shape(a.spec.dims, b.spec.dims, *transposes)
    if bias is not None:
        if bias.spec.dims[-1:] not in ((), (1,), shape[-1:]) or bias.spec.volume not in (1, shape[-1]):
            raise OpError(f"bias must be one element or a row of {shape[-1]}, got shape {list(bias.shape)}")
        if len(bias.shape) != 2:
            card_limit(f"bias has shape {list(bias.shape)}; the card takes rank 2")
    spec = result_spec("output", output, a.spec, memory_config, shape)
    multiply = _multiplier(config, a, b, _default_fidelity(_is_dot(a.spec.dims, b.spec.dims)))

    def kernel(left: Array, right: Array, *offset: Array) -> Array:
        result = multiply(_matrix(left, transposes[0]), _matrix(right, transposes[1]))
        if offset:
            result += offset[0].ravel()
        return result.reshape(spec.dims)

    return launch_op(kernel, present(a, b, bias), spec, out=output)


@register_operation("ttnn.moreh_matmul", golden=_product_golden, pure=True)
def moreh_matmul(
    input: Tensor, other: Tensor,
    *, transpose_input: bool = False, transpose_other: bool = False, output: Tensor | None = None,
    bias: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ other + bias`, with broadcast batches. Two operands of shape `[1, 1, 1, n]` give their dot product."""
    transpose_other = transpose_other or (not transpose_input and _is_dot(input.spec.dims, other.spec.dims))
    return _product(
        input, other, (transpose_input, transpose_other), bias, output, memory_config, compute_kernel_config
    )


@register_operation("ttnn.moreh_bmm", golden=_product_golden, pure=True)
def moreh_bmm(
    input: Tensor, mat2: Tensor,
    *, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ mat2`, for each matrix of a batch."""
    return _product(input, mat2, (False, False), None, output, memory_config, compute_kernel_config)


@register_operation(
    "ttnn.moreh_linear", golden=lambda x, w, bias, output: _product_golden(x, w, False, True, bias, output), pure=True
)
def moreh_linear(
    input: Tensor, weight: Tensor,
    *, bias: Tensor | None = None, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ weight.T + bias`. The weight has a row for each output feature, as in PyTorch."""
    return _product(input, weight, (False, True), bias, output, memory_config, compute_kernel_config)


def _check_dot(a: Tensor, b: Tensor) -> None:
    if a.spec.dims != b.spec.dims or a.spec.dims[-1:] != (a.spec.volume,):
        raise OpError(f"the operands must be two rows of one shape, got {list(a.shape)} and {list(b.shape)}")
    if len(a.shape) != 4:
        card_limit(f"the operands have shape {list(a.shape)}; the card takes [1, 1, 1, {a.spec.volume}]")


@register_operation(
    "ttnn.moreh_dot", golden=lambda a, b, output: _product_golden(a, b, False, True, None, output), pure=True
)
def moreh_dot(
    input_tensor_a: Tensor, input_tensor_b: Tensor,
    *, output: Tensor | None = None, dtype: DataType | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The dot product of two tensors of shape `[1, 1, 1, n]`, with shape `[1, 1, 1, 1]`."""
    a, b = input_tensor_a, input_tensor_b
    check_operands({"input_tensor_a": a, "input_tensor_b": b}, compute_kernel_config, NARROW_FLOATS)
    _check_dot(a, b)
    spec = result_spec("output", output, a.spec.replace(dtype=dtype), memory_config, (1,) * len(a.shape))
    multiply = _multiplier(compute_kernel_config, a, b, MathFidelity.HiFi4)
    return launch_op(lambda x, y: multiply(x.ravel(), y.ravel()).reshape(spec.dims), [a, b], spec, out=output)


def _gradients_golden(g: Array, a: Array, b: Array, transposed: bool) -> list[Array]:
    g, left, right = (np.atleast_2d(each).astype(np.float64) for each in (g, a, b))
    of_a = np.einsum("...ij,...jk->...ik" if transposed else "...ij,...kj->...ik", g, right, optimize=True)
    of_b = np.einsum("...ij,...ik->...jk" if transposed else "...ij,...ik->...kj", g, left, optimize=True)
    return [sum_to(of_a, a.shape), sum_to(of_b, b.shape)]


def _gradient_specs(
    flags: Sequence[bool], operands: Sequence[TensorSpec], out: Mapping[str, Tensor | None],
    configs: Sequence[MemoryConfig | None],
) -> Specs:  # fmt: skip
    """The card writes each required gradient into the caller's tensor. Only lenient mode allocates one."""
    specs: Specs = []
    for flag, operand, (name, tensor), config in zip(flags, operands, out.items(), configs, strict=True):
        if flag:
            require_preallocated(name, tensor)
        specs.append(result_spec(name, tensor, operand, config) if flag else None)
    return specs


def launch_gradients(
    grad: Tensor, a: Tensor, b: Tensor, specs: Specs, out: Sequence[Tensor | None],
    config: DeviceComputeKernelConfig | None, *, transposed: bool,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of `a @ b`, or of `a @ b.T`, and that of a bias if there is a third spec."""
    shape = _product_shape(a.spec.dims, b.spec.dims, False, transposed)
    fidelity = MathFidelity.HiFi4 if transposed else MathFidelity.LoFi  # the defaults of linear and dot, and of matmul
    by_b = _multiplier(config, grad, b, fidelity)
    by_a = _multiplier(config, *((grad, a) if transposed else (a, grad)), fidelity)

    def kernel(g: Array, left: Array, right: Array) -> list[Array | None]:
        g, rows = g.reshape(shape), _matrix(left)

        def of_left(_: TensorSpec) -> Array:
            return sum_to(by_b(g, _matrix(right, not transposed)), left.shape)

        def of_right(_: TensorSpec) -> Array:
            # One matrix serves the whole batch, so the batch's rows are one product and need no sum.
            x, dy = (each.reshape(-1, each.shape[-1]) if right.ndim <= 2 and each.size else each for each in (rows, g))
            return sum_to(by_a(dy.mT, x) if transposed else by_a(x.mT, dy), right.shape)

        def of_bias(spec: TensorSpec) -> Array:
            return sum_to(g, (spec.volume,))

        rules = zip((of_left, of_right, of_bias), specs, strict=False)
        return [None if spec is None else rule(spec).reshape(spec.dims) for rule, spec in rules]

    return launch_op(kernel, [grad, a, b], specs, out=out)


def _matmul_backward_golden(g: Array, a: Array, b: Array, are_required_outputs: Sequence[bool]) -> list[Array | None]:
    return only_required(are_required_outputs, _gradients_golden(g, a, b, _is_dot(a.shape, b.shape)))


def _matmul_backward(
    grad: Tensor, a: Tensor, b: Tensor, flags: Sequence[bool], out: Mapping[str, Tensor | None],
    configs: Sequence[MemoryConfig | None], config: DeviceComputeKernelConfig | None,
) -> list[Tensor | None]:  # fmt: skip
    flags, is_dot = required_flags(flags, 2), _is_dot(a.spec.dims, b.spec.dims)
    check_operands({"output_grad": grad, "the left operand": a, "the right operand": b, **out}, config)
    require_fit("output_grad", grad, _product_shape(a.spec.dims, b.spec.dims, False, is_dot))
    if is_dot:  # as `moreh_dot_backward`, which computes what it is given tensors for
        flags = [tensor is not None for tensor in out.values()]
    specs = _gradient_specs(flags, [a.spec, b.spec], out, configs)
    return launch_gradients(grad, a, b, specs, list(out.values()), config, transposed=is_dot)


@register_operation("ttnn.moreh_matmul_backward", golden=_matmul_backward_golden, pure=True)
def moreh_matmul_backward(
    output_grad: Tensor, input_a: Tensor, input_b: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_a @ input_b`, summed over broadcast batches, in the tensors given for them."""
    out, configs = {"input_a_grad": input_a_grad, "input_b_grad": input_b_grad}, [memory_config] * 2
    return _matmul_backward(output_grad, input_a, input_b, are_required_outputs, out, configs, compute_kernel_config)


@register_operation("ttnn.moreh_bmm_backward", golden=_matmul_backward_golden, pure=True)
def moreh_bmm_backward(
    output_grad: Tensor, input: Tensor, mat2: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), input_grad: Tensor | None = None,
    mat2_grad: Tensor | None = None, input_grad_memory_config: MemoryConfig | None = None,
    mat2_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input @ mat2`, in the tensors given for them."""
    out, configs = (
        {"input_grad": input_grad, "mat2_grad": mat2_grad},
        [input_grad_memory_config, mat2_grad_memory_config],
    )
    return _matmul_backward(output_grad, input, mat2, are_required_outputs, out, configs, compute_kernel_config)


def _dot_backward_golden(
    g: Array, a: Array, b: Array, input_grad: Array | None, other_grad: Array | None
) -> list[Array | None]:
    return only_required([input_grad is not None, other_grad is not None], [g.item() * b, g.item() * a])


@register_operation("ttnn.moreh_dot_backward", golden=_dot_backward_golden, pure=True)
def moreh_dot_backward(
    output_grad: Tensor, input: Tensor, other: Tensor,
    *, input_grad: Tensor | None = None, other_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of a dot product that tensors are given for, and `None` for the others."""
    out = {"input_grad": input_grad, "other_grad": other_grad}
    check_operands({"output_grad": output_grad, "input": input, "other": other, **out}, None, NARROW_FLOATS)
    _check_dot(input, other)
    require_fit("output_grad", output_grad, ())
    flags = [tensor is not None for tensor in out.values()]
    specs = _gradient_specs(flags, [input.spec, other.spec], out, [memory_config] * 2)
    return launch_gradients(output_grad, input, other, specs, list(out.values()), None, transposed=True)


def linear_backward_golden(
    g: Array, x: Array, w: Array, are_required_outputs: Sequence[bool], bias: Array | None, bias_grad: Array | None
) -> list[Array | None]:
    shape = next((each.shape for each in (bias_grad, bias) if each is not None), (1, g.shape[-1]))
    return only_required(are_required_outputs, [*_gradients_golden(g, x, w, True), sum_to(g, shape)])


def linear_gradient_specs(
    grad: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None, flags: Sequence[bool],
    out: Sequence[Tensor | None], configs: Sequence[MemoryConfig | None],
) -> Specs:  # fmt: skip
    """Check a call of `moreh_linear_backward`, and give the spec of each required gradient."""
    named = dict(zip(("input_grad", "weight_grad", "bias_grad"), out, strict=True))
    check_operands({"output_grad": grad, "input": input, "weight": weight, **named})
    shape = _product_shape(input.spec.dims, weight.spec.dims, False, True)
    require_fit("output_grad", grad, shape)
    bias_spec = next(
        (each.spec for each in present(bias, out[2])), placement.output_spec(grad.spec, shape=(1, shape[-1]))
    )
    if bias_spec.volume not in (1, shape[-1]):
        raise OpError(f"the bias and its gradient must be one element or a row of {shape[-1]}, got {bias_spec}")
    return _gradient_specs(required_flags(flags, 3), [input.spec, weight.spec, bias_spec], named, configs)
