"""Products with more to them: a scaled term added, or a batch of experts of which few are used."""

from __future__ import annotations

import math

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops.checks import hint, output_spec, require_dtype, require_layout
from opreg.ops.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.eltwise.activations import number
from opreg.ops.products.arithmetic import card_arithmetic
from opreg.ops.products.division import division_of
from opreg.ops.products.matmul import check_hints, plan, product_shape
from opreg.ops.products.program_configs import ProgramConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    FLOATS,
    Array,
    CoreGrid,
    DataType,
    Layout,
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
    product = plan(
        inputs[:2], False, False, memory_config, dtype, program_config,
        None, compute_kernel_config, core_grid, output_tile, out,
    )  # fmt: skip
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


def _sparse_golden(a: Array, b: Array, *, sparsity: Array, is_input_a_sparse: bool) -> Array:
    dense = np.einsum("aemk,ekn->aemn" if is_input_a_sparse else "abmk,ekn->abemn", a.astype(np.float64), b[0])
    dense = dense if is_input_a_sparse else dense[:, :, None]
    return np.where(sparsity.reshape(*dense.shape[:-2], 1, 1) != 0, dense, 0)


@register_operation("ttnn.sparse_matmul", golden=_sparse_golden, pure=True)
def sparse_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    sparsity: Tensor,
    program_config: ProgramConfig,
    nnz: int | None = None,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    global_cb: None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The products with E experts, `[1, E, K, N]`, that `sparsity` marks with a nonzero. The others are zero.

    A dense `[A, B, M, K]` meets every expert and gives `[A, B, 1, E, M, N]`. With `is_input_a_sparse`, `[A, E, M, K]`
    has a matrix for each expert and gives `[A, E, M, N]`. `nnz`, `core_grid` and `sub_device_id` are speed hints.
    """
    inputs = [input_tensor_a, input_tensor_b, sparsity]
    device_of(inputs)
    a, b = input_tensor_a.spec, input_tensor_b.spec
    check_hints(global_cb, sub_device_id)
    hint("nnz", nnz, int)
    hint("core_grid", core_grid, CoreGrid)
    for name, spec in ("input_tensor_a", a), ("input_tensor_b", b):
        require_layout(name, spec, Layout.TILE)
        require_dtype(name, spec, FLOATS)
    require_layout("sparsity", sparsity.spec, Layout.ROW_MAJOR)
    if division_of(program_config).scheme != "columns":
        card_limit("program_config must be a MatmulMultiCoreReuseMultiCast1DProgramConfig with mcast_in0")
    if not (is_input_a_sparse or is_input_b_sparse):
        raise OpError("is_input_a_sparse and is_input_b_sparse are both false, and at least one must be true")
    if len(a.dims) != 4 or len(b.dims) != 4 or b.dims[0] != 1:
        raise OpError(f"the operands must be [A, B, M, K] and [1, E, K, N], got {list(a.dims)} and {list(b.dims)}")
    left = a.dims if is_input_a_sparse else (*a.dims[:2], 1, 1, *a.dims[2:])
    shape = product_shape(left, b.dims)
    count = math.prod(shape[:-2])
    if sparsity.spec.volume != count or not 0 <= (nnz or 0) <= count:
        raise OpError(
            f"there are {count} products, so sparsity needs that many elements and nnz may be no more; "
            f"got shape {list(sparsity.shape)} and nnz={nnz}"
        )
    spec = output_spec(a, memory_config or DRAM_MEMORY_CONFIG, shape=shape, dtype=dtype).replace(tile=output_tile)
    arithmetic = card_arithmetic(
        compute_kernel_config, a.dtype, b.dtype, MathFidelity.LoFi, spec.dtype is DataType.FLOAT32
    )

    def kernel(rows: Array, experts: Array, marks: Array) -> Array:
        result, used = np.zeros(shape, np.float32), marks.reshape(shape[:-2]) != 0
        rows = np.broadcast_to(rows.reshape(left), (*shape[:-1], left[-1]))
        for place, expert in enumerate(np.broadcast_to(experts[0], (shape[-3], *experts.shape[2:]))):
            if (chosen := used[..., place]).any():
                result[..., place, :, :][chosen] = arithmetic.multiply(rows[..., place, :, :][chosen], expert)
        return result

    return launch_op(kernel, inputs, spec, out=optional_output_tensor)
