"""Products with more to them: a scaled term added, or several weights for one input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.products.matmul import Options, check_hints, product_golden, product_of
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.checks import number, require_dtype
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    Array,
    CoreGrid,
    DataType,
    MemoryConfig,
    Tensor,
    Tile,
)

_ADDMM_DTYPES = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B)


def _addmm_golden(term: Array, a: Array, b: Array, *, alpha: float, beta: float) -> Array:
    return np.asarray(alpha * (a.astype(np.float64) @ b) + (beta * term if beta else 0))


@register_operation("ttnn.addmm", golden=_addmm_golden, pure=True)
def addmm(
    input_tensor: Tensor,
    mat1_tensor: Tensor,
    mat2_tensor: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """`beta * input_tensor + alpha * (mat1_tensor @ mat2_tensor)`. If `beta` is 0, `input_tensor` is not read."""
    alpha, beta, out = number(alpha, "alpha"), number(beta, "beta"), optional_output_tensor
    inputs = [mat1_tensor, mat2_tensor, input_tensor] if beta else [mat1_tensor, mat2_tensor]
    device_of(inputs)
    options = Options(
        False, False, memory_config, dtype, program_config,
        None, compute_kernel_config, core_grid, output_tile, None if out is None else out.spec,
    )  # fmt: skip
    product = product_of(inputs[0].spec, inputs[1].spec, None, options, device_of(inputs).chip)
    for name, tensor in zip(("mat1_tensor", "mat2_tensor", "input_tensor"), inputs, strict=False):
        require_dtype(name, tensor.spec, _ADDMM_DTYPES)
    if not alpha:
        card_limit("alpha is 0, and the card takes any other number")
    shape, term = product.spec.dims, input_tensor.spec.dims if beta else ()
    if len(term) > len(shape) or any(
        size not in (1, full) for size, full in zip(term[::-1], shape[::-1], strict=False)
    ):
        raise OpError(f"input_tensor has shape {list(term)}, and the product has shape {list(shape)}")
    if beta and (term != shape or len(shape) != 2):
        card_limit(
            f"input_tensor has shape {list(term)}; the card takes a matrix of the product's shape, {list(shape)}"
        )

    def kernel(a: Array, b: Array, added: Array | None = None) -> Array:
        scaled = product.multiply(a, b).reshape(shape) * np.float32(alpha)
        return scaled if added is None else scaled + np.float32(beta) * added

    return launch_op(kernel, inputs, product.spec, out=out)


def _batched_golden(a: Array, weights: Sequence[Array], *, program_config: ProgramConfig | None) -> list[Array]:
    return [product_golden(a, b, program_config=program_config) for b in weights]


@register_operation("ttnn.matmul_batched_weights", golden=_batched_golden, pure=True)
def matmul_batched_weights(
    input_tensor_a: Tensor,
    input_tensors_b: Sequence[Tensor],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> list[Tensor]:
    """`ttnn.matmul` of one input with each of several weights of one spec, which the card prefetches.

    The card needs `memory_config`, `program_config` and the speed hints `global_cb` and `sub_device_id`. Of the other
    keywords it takes only `dtype` and `compute_kernel_config`.
    """
    check_hints(global_cb, sub_device_id)
    inputs = [input_tensor_a, *input_tensors_b]
    device_of(inputs)
    if len({each.spec for each in inputs[1:]}) != 1:
        raise OpError(f"input_tensors_b must be tensors of one spec, got {[str(each.spec) for each in inputs[1:]]}")
    if optional_output_tensor is not None:
        raise OpError("optional_output_tensor must be None, since there is a result for each weight")
    if transpose_a or transpose_b or activation or core_grid or output_tile:
        card_limit("the card takes none of transpose_a, transpose_b, activation, core_grid and output_tile here")
    if None in (memory_config, program_config, global_cb, sub_device_id):
        card_limit("the card needs all of memory_config, program_config, global_cb and sub_device_id")
    options = Options(
        transpose_a, transpose_b, memory_config, dtype, program_config,
        activation, compute_kernel_config, core_grid, output_tile, None,
    )  # fmt: skip
    product = product_of(inputs[0].spec, inputs[1].spec, None, options, device_of(inputs).chip)
    specs = [product.spec] * len(input_tensors_b)
    return launch_op(lambda a, *weights: [product.run(a, b) for b in weights], inputs, specs, rounded=True)
