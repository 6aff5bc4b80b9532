"""Matrix products and their gradients. `moreh_linear_backward` itself is in `optional_outputs`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import only_required, required_flags, sum_to
from opreg.ops.backward.moreh.operands import NARROW_FLOATS, ComputeConfig, Output, check_operands, require_fit
from opreg.ops.backward.moreh.programs import Stages, program
from opreg.ops.products.matmul import product_shape
from opreg.ops.rules import placement
from opreg.ops.rules.arithmetic import Arithmetic, card_arithmetic
from opreg.ops.rules.checks import spec_of, specs_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import Blocks
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Operand
from opreg.ops.rules.statistics import total
from opreg.tensor import TILE_SIZE, Array, DataType, Dims, Held, MemoryConfig, Tensor, TensorSpec

_MATMUL_GRADS = "input_a_grad", "input_b_grad"
_BMM_GRADS = "input_grad", "mat2_grad"
_DOT_GRADS = "input_grad", "other_grad"


def _matrix(values: Held, transposed: bool = False) -> Operand:
    """A vector is one row, as it is in a tile."""
    matrix = values if values.ndim > 1 else values.reshape(1, values.size)
    return matrix.mT if transposed else matrix


def _summed_product(arithmetic: Arithmetic, a: Operand, b: Operand, like: TensorSpec) -> Held:
    """`a @ b`, summed over the batches along which `like` was broadcast."""
    if math.prod(product_shape(a.shape, b.shape)) == like.volume and like.dtype is DataType.BFLOAT16:
        return arithmetic.linear(a, b, None, Activation(), like.dtype)
    return sum_to(arithmetic.multiply(a, b), like.dims)


def _matrix_shape(spec: TensorSpec, transposed: bool = False) -> Dims:
    rows, columns = (1, 1, *spec.dims)[-2:]
    return (*spec.dims[:-2], columns, rows) if transposed else (*spec.dims[:-2], rows, columns)


def _is_dot(a: Dims, b: Dims) -> bool:
    """Two rank-4 rows have no matrix product, and stand for their dot product."""
    return a == b and a[:-1] == (1, 1, 1)


@cached_rule
def product_plan(
    a: TensorSpec, b: TensorSpec, transposes: tuple[bool, bool], bias: TensorSpec | None,
    out: Output, config: ComputeConfig,
) -> Plan:  # fmt: skip
    check_operands({"the left operand": a, "the right operand": b, "bias": bias}, [out], config)
    shape = product_shape(*map(_matrix_shape, (a, b), transposes))
    if bias is not None:
        if bias.dims[-1:] not in ((), (1,), shape[-1:]) or bias.volume not in (1, shape[-1]):
            raise OpError(f"bias must be one element or a row of {shape[-1]}, got shape {list(bias.dims)}")
        if len(bias.dims) != 2:
            card_limit(f"bias has shape {list(bias.dims)}; the card takes rank 2")
    spec = out.spec(a, shape)
    fidelity = MathFidelity.HiFi4 if _is_dot(a.dims, b.dims) else MathFidelity.LoFi  # a dot has a kernel of its own
    arithmetic = card_arithmetic(config, a.dtype, b.dtype, fidelity)
    if bias or any(transposes) or any(size % TILE_SIZE for size in (*a.dims[-2:], *b.dims[-2:])):
        arithmetic = arithmetic._replace(blocks=Blocks(1, arithmetic.engine.dtype))  # it then sums a tile at a time

    def kernel(left: Held, right: Held, offset: Held | None = None) -> Held:
        x, y = map(_matrix, (left, right), transposes)
        offset = None if offset is None else offset.reshape(offset.size)
        return arithmetic.linear(x, y, offset, Activation(), spec.dtype).reshape(spec.dims)

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        return Stages(card, None, config).matmul(inputs, spec, transposes)

    return Plan(spec, kernel, _dot_program(a) if _is_dot(a.dims, b.dims) else steps, packed=True)


def _dot_program(like: TensorSpec) -> Run:
    return program("product", "Dot", like, a=2, b=2, scaler=1, output=2, product=1, total=1)


def _product_golden(
    a: Array, b: Array, transpose_input: bool = False, transpose_other: bool = False,
    bias: Array | None = None, output: Array | None = None,
) -> Array:  # fmt: skip
    transpose_other = transpose_other or (not transpose_input and _is_dot(a.shape, b.shape))
    terms = f"...{'ki' if transpose_input else 'ik'},...{'jk' if transpose_other else 'kj'}->...ij"
    result = np.einsum(terms, *np.atleast_2d(a, b), dtype=np.float64, optimize=True)
    result = np.asarray(result if bias is None else result + np.atleast_2d(bias)[..., :1, :])
    return result if output is None else result.reshape(output.shape)


@register_operation("ttnn.moreh_matmul", golden=_product_golden, pure=True, writes="output")
def moreh_matmul(
    input: Tensor, other: Tensor,
    *, transpose_input: bool = False, transpose_other: bool = False, output: Tensor | None = None,
    bias: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ other + bias`, with broadcast batches. Two operands of shape `[1, 1, 1, n]` give their dot product."""
    transpose_other = transpose_other or (not transpose_input and _is_dot(input.spec.dims, other.spec.dims))
    transposes, out = (transpose_input, transpose_other), Output.of("output", output, memory_config)
    plan = product_plan(input.spec, other.spec, transposes, spec_of(bias), out, compute_kernel_config)
    return launch_plan(plan, [input, other, bias], out=output)


@register_operation("ttnn.moreh_bmm", golden=_product_golden, pure=True, writes="output")
def moreh_bmm(
    input: Tensor, mat2: Tensor,
    *, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ mat2`, for each matrix of a batch."""
    out = Output.of("output", output, memory_config)
    plan = product_plan(input.spec, mat2.spec, (False, False), None, out, compute_kernel_config)
    return launch_plan(plan, [input, mat2], out=output)


def _linear_golden(x: Array, w: Array, bias: Array | None = None, output: Array | None = None) -> Array:
    return _product_golden(x, w, False, True, bias, output)


@register_operation("ttnn.moreh_linear", golden=_linear_golden, pure=True, writes="output")
def moreh_linear(
    input: Tensor, weight: Tensor,
    *, bias: Tensor | None = None, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """`input @ weight.T + bias`. The weight has a row for each output feature, as in PyTorch."""
    out = Output.of("output", output, memory_config)
    plan = product_plan(input.spec, weight.spec, (False, True), spec_of(bias), out, compute_kernel_config)
    return launch_plan(plan, [input, weight, bias], out=output)


def _check_dot(a: TensorSpec, b: TensorSpec) -> None:
    if a.dims != b.dims or a.dims[-1:] != (a.volume,):
        raise OpError(f"the operands must be two rows of one shape, got {list(a.dims)} and {list(b.dims)}")
    if len(a.dims) != 4:
        card_limit(f"the operands have shape {list(a.dims)}; the card takes [1, 1, 1, {a.volume}]")


@cached_rule
def dot_plan(a: TensorSpec, b: TensorSpec, dtype: DataType | None, out: Output, config: ComputeConfig) -> Plan:
    check_operands({"input_tensor_a": a, "input_tensor_b": b}, [], config, NARROW_FLOATS)
    _check_dot(a, b)
    spec = out.spec(a.replace(dtype=dtype), (1,) * len(a.dims))
    arithmetic = card_arithmetic(config, a.dtype, b.dtype, MathFidelity.HiFi4)
    return Plan(spec, lambda x, y: arithmetic.multiply(x.ravel(), y.ravel()).reshape(spec.dims), _dot_program(a))


@register_operation("ttnn.moreh_dot", golden=_linear_golden, pure=True, writes="output")
def moreh_dot(
    input_tensor_a: Tensor, input_tensor_b: Tensor,
    *, output: Tensor | None = None, dtype: DataType | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:  # fmt: skip
    """The dot product of two tensors of shape `[1, 1, 1, n]`, with shape `[1, 1, 1, 1]`."""
    a, b, out = input_tensor_a, input_tensor_b, Output.of("output", output, memory_config)
    return launch_plan(dot_plan(a.spec, b.spec, dtype, out, compute_kernel_config), [a, b], out=output)


def _gradients(
    grad: TensorSpec, operands: Sequence[TensorSpec], transposed: bool, flags: Sequence[bool],
    out: Sequence[Output], config: ComputeConfig,
) -> Plan[list[TensorSpec | None]]:  # fmt: skip
    """The gradients of `a @ b`, or of `a @ b.T`, and that of a bias if there is a third operand."""
    a, b = operands[:2]
    shape = product_shape(_matrix_shape(a), _matrix_shape(b, transposed))
    require_fit("output_grad", grad, shape)
    for each in itertools.compress(out, flags):
        if each.given is None:
            card_limit(f"{each.name} is required and is None; the card needs a tensor to write it into")
    specs = [each.spec(like) if flag else None for each, like, flag in zip(out, operands, flags, strict=True)]
    fidelity = MathFidelity.HiFi4 if transposed else MathFidelity.LoFi  # the defaults of linear and dot, and of matmul
    by_b = card_arithmetic(config, grad.dtype, b.dtype, fidelity)
    by_a = card_arithmetic(config, *((grad.dtype, a.dtype) if transposed else (a.dtype, grad.dtype)), fidelity)

    def of_a(g: Held, left: Held, right: Held) -> Held:
        return _summed_product(by_b, g, _matrix(right, not transposed), a)

    def of_b(g: Held, left: Held, right: Held) -> Held:
        if right.ndim <= 2:  # one matrix serves the whole batch, so the batch's rows are one product and need no sum
            left, g = (each.reshape(math.prod(shape[:-1]), (1, *each.shape)[-1]) for each in (left, g))
        x, y = (g, left) if transposed else (left, g)
        return _summed_product(by_a, _matrix(x, True), _matrix(y), b)

    def of_bias(g: Held, left: Held, right: Held) -> Any:
        return total(g, tuple(range(g.ndim - (operands[2].volume != 1))))

    def kernel(g: Held, *factors: Held) -> list[Held | None]:
        pairs = zip((of_a, of_b, of_bias), specs, strict=False)
        return [None if spec is None else of(g.reshape(shape), *factors).reshape(spec.dims) for of, spec in pairs]

    def steps(card: Card, g: CardTensor, left: CardTensor, right: CardTensor) -> list[CardTensor | None]:
        def product(place: int, x: CardTensor, y: CardTensor, transposes: tuple[bool, bool]) -> CardTensor | None:
            """The product for each matrix of the batch, and then their sum if the operand was broadcast."""
            spec, stages = specs[place], Stages(card, out[place].memory_config, config)
            dims = (*shape[:-2], *_matrix_shape(operands[place])[-2:])
            if spec is None or spec.volume == math.prod(dims):
                return stages.matmul([x, y], spec, transposes) if spec else None
            wanted = (*(1,) * len(dims), *operands[place].dims)[-len(dims) :]
            axes = [axis for axis in range(len(dims) - 2) if dims[axis] != wanted[axis]]
            return stages.reduce("Sum", stages.matmul([x, y], stages.temporary(x, dims), transposes), axes, spec)

        results = [product(0, g, right, (False, not transposed))]
        results.append(product(1, *((g, left) if transposed else (left, g)), (True, False)))
        if len(specs) > 2 and specs[2]:
            masks = 0 if specs[2].volume == 1 and grad.shape == grad.padded_shape else 2
            tiles = {"output_grad": 2, "scaler": 1, "masks": masks, "bias_grad": 1, "masked": 1, "sums": 1}
            results.append(card.run(program("reduce", "BiasAddBackward", grad, config, **tiles), [g], specs[2]))
        return results

    if transposed and len(operands) == 2:
        tiles = {"output_grad": 2, "input": 2, "other": 2, "input_grad": 2, "other_grad": 2}
        return Plan(specs, kernel, program("product", "DotBackward", grad, None, tuple(flags), **tiles), packed=True)
    return Plan(specs, kernel, steps, packed=True)


@cached_rule
def matmul_backward_plan(
    inputs: Sequence[Any], required: Sequence[bool], out: Sequence[Output], config: ComputeConfig
) -> Plan[list[TensorSpec | None]]:
    grad, a, b = inputs
    flags, is_dot = required_flags(required, 2), _is_dot(a.dims, b.dims)
    check_operands({"output_grad": grad, "the left operand": a, "the right operand": b}, out, config)
    if is_dot:  # as `moreh_dot_backward`, which computes what it is given tensors for
        flags = tuple(each.given is not None for each in out)
    return _gradients(grad, (a, b), is_dot, flags, out, config)


def _collapsed(values: Array, shape: Dims) -> Array:
    """For goldens: the sum along each axis that `shape` lacks, or has once."""
    axes = [-place for place in range(1, values.ndim + 1) if place > len(shape) or shape[-place] == 1]
    return np.asarray(np.apply_over_axes(np.sum, values.astype(np.float64), axes)).reshape(shape)


def _gradients_golden(g: Array, a: Array, b: Array, transposed: bool) -> list[Array]:
    g, left, right = (np.atleast_2d(each).astype(np.float64) for each in (g, a, b))
    of_a = np.einsum("...ij,...jk->...ik" if transposed else "...ij,...kj->...ik", g, right, optimize=True)
    of_b = np.einsum("...ij,...ik->...jk" if transposed else "...ij,...ik->...kj", g, left, optimize=True)
    return [_collapsed(of_a, a.shape), _collapsed(of_b, b.shape)]


def _matmul_backward_golden(g: Array, a: Array, b: Array, are_required_outputs: Sequence[bool]) -> list[Array | None]:
    return only_required(are_required_outputs, _gradients_golden(g, a, b, _is_dot(a.shape, b.shape)))


@register_operation("ttnn.moreh_matmul_backward", golden=_matmul_backward_golden, pure=True, writes=_MATMUL_GRADS)
def moreh_matmul_backward(
    output_grad: Tensor, input_a: Tensor, input_b: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_a @ input_b`, summed over broadcast batches, in the tensors given for them."""
    inputs, out = (output_grad, input_a, input_b), (input_a_grad, input_b_grad)
    outputs = tuple(map(Output.of, _MATMUL_GRADS, out, [memory_config] * 2))
    plan = matmul_backward_plan(specs_of(inputs), are_required_outputs, outputs, compute_kernel_config)
    return launch_plan(plan, inputs, out=out)


@register_operation("ttnn.moreh_bmm_backward", golden=_matmul_backward_golden, pure=True, writes=_BMM_GRADS)
def moreh_bmm_backward(
    output_grad: Tensor, input: Tensor, mat2: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), input_grad: Tensor | None = None,
    mat2_grad: Tensor | None = None, input_grad_memory_config: MemoryConfig | None = None,
    mat2_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input @ mat2`, in the tensors given for them."""
    inputs, out = (output_grad, input, mat2), (input_grad, mat2_grad)
    outputs = tuple(map(Output.of, _BMM_GRADS, out, (input_grad_memory_config, mat2_grad_memory_config)))
    plan = matmul_backward_plan(specs_of(inputs), are_required_outputs, outputs, compute_kernel_config)
    return launch_plan(plan, inputs, out=out)


@cached_rule
def dot_backward_plan(inputs: Sequence[Any], out: Sequence[Output]) -> Plan[list[TensorSpec | None]]:
    grad, a, b = inputs
    check_operands({"output_grad": grad, "input": a, "other": b}, out, None, NARROW_FLOATS)
    _check_dot(a, b)
    return _gradients(grad, (a, b), True, [each.given is not None for each in out], out, None)


def _dot_backward_golden(
    g: Array, a: Array, b: Array, input_grad: Array | None, other_grad: Array | None
) -> list[Array | None]:
    return only_required([input_grad is not None, other_grad is not None], [g.item() * b, g.item() * a])


@register_operation("ttnn.moreh_dot_backward", golden=_dot_backward_golden, pure=True, writes=_DOT_GRADS)
def moreh_dot_backward(
    output_grad: Tensor, input: Tensor, other: Tensor,
    *, input_grad: Tensor | None = None, other_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of a dot product that tensors are given for, and `None` for the others."""
    inputs, out = (output_grad, input, other), (input_grad, other_grad)
    plan = dot_backward_plan(specs_of(inputs), tuple(map(Output.of, _DOT_GRADS, out, [memory_config] * 2)))
    return launch_plan(plan, inputs, out=out)


@cached_rule
def linear_backward_plan(
    inputs: Sequence[Any], required: Sequence[bool], out: Sequence[Output], config: ComputeConfig
) -> Plan[list[TensorSpec | None]]:
    grad, x, weight, bias = inputs
    check_operands({"output_grad": grad, "input": x, "weight": weight}, out, config)
    width = product_shape(_matrix_shape(x), _matrix_shape(weight, True))[-1]
    bias = bias or out[2].given or placement.output_spec(grad, shape=(1, width))
    if bias.volume not in (1, width):
        raise OpError(f"the bias and its gradient must be one element or a row of {width}, got {bias}")
    return _gradients(grad, (x, weight, bias), True, required_flags(required, 3), out, config)


def linear_backward_golden(
    g: Array, x: Array, w: Array, are_required_outputs: Sequence[bool], bias: Array | None, bias_grad: Array | None
) -> list[Array | None]:
    shape = next((each.shape for each in (bias_grad, bias) if each is not None), (1, g.shape[-1]))
    return only_required(are_required_outputs, [*_gradients_golden(g, x, w, True), _collapsed(g, shape)])
