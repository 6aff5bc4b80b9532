"""The product with a batch of experts of which few are used."""

from __future__ import annotations

import math

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.products.division import division_of
from opreg.ops.products.matmul import check_hints, default_fidelity, product_shape
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.checks import hint, present, require_dtype, require_layout
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.placement import output_spec
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    FLOATS,
    Array,
    CoreGrid,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    Tile,
)


def _golden(
    a: Array, b: Array, *, sparsity: Array, is_input_a_sparse: bool, indices: Array | None, bias: Array | None
) -> Array:
    left = a if is_input_a_sparse else np.expand_dims(a, tuple(range(-b.ndim, -2)))
    if indices is None:
        dense = left.astype(np.float64) @ b
        return np.where(sparsity.reshape(*dense.shape[:-2], 1, 1) != 0, dense, 0)
    chosen = indices.ravel().astype(np.intp)
    added = 0 if bias is None else bias.reshape(b.shape[-3], -1, b.shape[-1])[chosen, :1]
    return np.asarray(left.astype(np.float64) @ b[..., chosen, :, :] + added)


def _check_indexed(b: TensorSpec, indices: TensorSpec, bias: Tensor | None) -> None:
    experts, width = (1, *b.dims)[-3], b.dims[-1]
    require_layout("indices", indices, Layout.ROW_MAJOR)
    require_dtype("indices", indices, [DataType.UINT16])
    if not indices.dims or not 0 < indices.dims[-1] == indices.volume <= experts:
        raise OpError(f"indices has shape {list(indices.dims)}, and must be one row of 1 to {experts} experts")
    if bias is not None and (bias.shape[-1:], math.prod(bias.shape[:-2])) != ((width,), experts):
        raise OpError(f"bias has shape {list(bias.shape)}, and must be [{experts}, 1, {width}]")


@register_operation("ttnn.sparse_matmul", golden=_golden, pure=True)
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
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    indices: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The products with E experts, `[1, E, K, N]`, that `sparsity` marks with a nonzero. The others are zero.

    A dense `[A, B, M, K]` meets every expert and gives `[A, B, 1, E, M, N]`. With `is_input_a_sparse`, `[A, E, M, K]`
    has a matrix for each expert and gives `[A, E, M, N]`. An output tensor of `[1, nnz, M, N]` gets only the marked
    products. With `indices`, the experts that it lists stand in place of all E, each plus its row of `bias`, and
    `sparsity` is not read. `core_grid`, `global_cb` and `sub_device_id` are speed hints.
    """
    inputs, out = present(input_tensor_a, input_tensor_b, sparsity, indices, bias), optional_output_tensor
    chip = device_of(inputs).chip
    a, b = input_tensor_a.spec, input_tensor_b.spec
    check_hints(global_cb, sub_device_id)
    hint("nnz", nnz, int | np.integer)
    hint("core_grid", core_grid, CoreGrid)
    for name, spec in ("input_tensor_a", a), ("input_tensor_b", b):
        require_layout(name, spec, Layout.TILE)
        require_dtype(name, spec, FLOATS)
    require_layout("sparsity", sparsity.spec, Layout.ROW_MAJOR)
    if division_of(program_config).scheme != "columns":
        card_limit("program_config must be a MatmulMultiCoreReuseMultiCast1DProgramConfig with mcast_in0")
    if not (is_input_a_sparse or is_input_b_sparse):
        raise OpError("is_input_a_sparse and is_input_b_sparse are both false, and at least one must be true")
    if min(len(a.dims), len(b.dims)) < 2 or set(b.dims[:-3]) - {1}:
        raise OpError(f"the operands must be [A, B, M, K] and [1, E, K, N], got {list(a.dims)} and {list(b.dims)}")
    left, right = a.dims if is_input_a_sparse else (*a.dims[:-2], *[1] * len(b.dims[2:]), *a.dims[-2:]), b.dims
    if indices is not None:
        _check_indexed(b, indices.spec, bias)
        if nnz is not None or not is_input_b_sparse:
            raise OpError("indices needs is_input_b_sparse, and no nnz")
        right = (*b.dims[:-3], indices.spec.volume, *b.dims[-2:])
    elif bias is not None:
        raise OpError("bias needs indices")
    shape = product_shape(left, right)
    if is_input_a_sparse:  # the result has the rank of the operand whose batch `sparsity` describes
        rank = len(right if is_input_b_sparse else left)
        shape = shape[-rank:] if set(shape[:-rank]) <= {1} else shape
    count, indexed = math.prod(shape[:-2]), indices is not None
    if not indexed and (sparsity.spec.volume != count or not 0 <= (nnz or 0) <= count):
        raise OpError(
            f"there are {count} products, so sparsity needs that many elements and nnz may be no more; "
            f"got shape {list(sparsity.shape)} and nnz={nnz}"
        )
    spec = output_spec(a, memory_config or DRAM_MEMORY_CONFIG, shape=shape, dtype=dtype)
    spec = out.spec if out is not None else spec.replace(tile=output_tile or Tile((a.tile.height, b.tile.width)))
    compact = spec.dims != shape
    if compact and spec.dims != (1, nnz, *shape[-2:]):
        raise OpError(f"optional_output_tensor has shape {list(spec.dims)}, and the result has {list(shape)}")
    fidelity = default_fidelity(a, b, True, chip)
    arithmetic = card_arithmetic(compute_kernel_config, a.dtype, b.dtype, fidelity, spec.dtype is DataType.FLOAT32)
    slots = (1, *shape)[-3]

    def kernel(
        rows: Array, experts: Array, marks: Array, ids: Array | None = None, added: Array | None = None
    ) -> Array:
        experts = experts.reshape(-1, *experts.shape[-2:])
        chosen = np.arange(slots) % len(experts) if ids is None else ids.ravel()
        if chosen.max(initial=0) >= len(experts):
            raise OpError(f"indices holds {chosen.max()}, and there are {len(experts)} experts")
        used = (np.ones(count, bool) if indexed else marks != 0).reshape(-1, slots)
        rows = np.broadcast_to(rows.reshape(left[-len(shape) :]), (*shape[:-1], left[-1])).reshape(
            *used.shape, *left[-2:]
        )
        result = np.zeros((*used.shape, *shape[-2:]), np.float32)
        for slot in np.flatnonzero(used.any(0)):
            result[used[:, slot], slot] = arithmetic.multiply(rows[used[:, slot], slot], experts[chosen[slot]])
        if added is not None:
            result += added.reshape(len(experts), -1, shape[-1])[chosen, :1]
        if compact and used.sum() != nnz:
            raise OpError(f"nnz is {nnz}, and sparsity has {used.sum()} elements that are not zero")
        return (result[used] if compact else result).reshape(spec.dims)

    return launch_op(kernel, inputs, spec, out=out)
