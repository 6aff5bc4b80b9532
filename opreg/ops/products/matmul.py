"""`matmul` and `linear`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Arch
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops.checks import require_dtype, require_layout
from opreg.ops.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.products.arithmetic import Arithmetic, card_arithmetic
from opreg.tensor import FLOATS, Array, CoreGrid, DataType, Layout, MemoryConfig, Tensor, TensorSpec


class Product(NamedTuple):
    arithmetic: Arithmetic
    transpose_a: bool
    transpose_b: bool
    dtype: DataType

    def run(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        result = self.arithmetic.multiply(a.mT if self.transpose_a else a, b.mT if self.transpose_b else b)
        if bias is not None:
            result += bias.reshape(-1)
        return result


@cached_rule
def _rule(
    a: TensorSpec, b: TensorSpec, ta: bool, tb: bool, memory_config: MemoryConfig | None, dtype: DataType | None
) -> TensorSpec:
    require_layout("input_tensor_a", a, Layout.TILE)
    require_layout("input_tensor_b", b, Layout.TILE)
    require_dtype("input_tensor_a", a, FLOATS)
    m, k = a.dims[:-3:-1] if ta else a.dims[-2:]
    k2, n = b.dims[:-3:-1] if tb else b.dims[-2:]
    if k != k2:
        raise OpError(f"the inner sizes must be equal, got {k} and {k2}")
    if a.dims[:-2] != b.dims[:-2] and set(b.dims[:-2]) - {1}:
        card_limit("the batch dimensions must be equal, or all 1 in input_tensor_b")
    shape = (*np.broadcast_shapes(a.dims[:-2], b.dims[:-2]), m, n)
    return TensorSpec(shape, dtype or a.dtype, Layout.TILE, memory_config)


def _golden(a: Array, b: Array, *, bias: Array | None = None, transpose_a: bool, transpose_b: bool) -> Array:
    product = (a.mT if transpose_a else a).astype(np.float64) @ (b.mT if transpose_b else b)
    return np.asarray(product if bias is None else product + bias.reshape(-1))


def _launch(
    inputs: list[Tensor],
    ta: bool,
    tb: bool,
    memory_config: MemoryConfig | None,
    dtype: DataType | None,
    config: DeviceComputeKernelConfig | None,
    core_grid: CoreGrid | None,
) -> Tensor:
    a, b = inputs[0].spec, inputs[1].spec
    spec = _rule(a, b, ta, tb, memory_config, dtype)
    fidelity = (
        MathFidelity.LoFi if core_grid or (a.dtype.is_block_float and b.dtype.is_block_float) else MathFidelity.HiFi2
    )
    if a.dtype is b.dtype is DataType.FLOAT32:
        fidelity = MathFidelity.HiFi3 if device_of(inputs).arch() is Arch.WORMHOLE_B0 else MathFidelity.HiFi4
    arithmetic = card_arithmetic(config, a.dtype, b.dtype, fidelity, spec.dtype is DataType.FLOAT32)
    return launch_op(Product(arithmetic, ta, tb, spec.dtype).run, inputs, spec)


@register_operation("ttnn.matmul", golden=_golden, pure=True)
def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
) -> Tensor:
    """The matrix product."""
    return _launch(
        [input_tensor_a, input_tensor_b],
        transpose_a,
        transpose_b,
        memory_config,
        dtype,
        compute_kernel_config,
        core_grid,
    )


@register_operation("ttnn.linear", golden=_golden, pure=True)
def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
) -> Tensor:
    """The matrix product, plus `bias`."""
    inputs = [input_tensor_a, input_tensor_b] if bias is None else [input_tensor_a, input_tensor_b, bias]
    return _launch(inputs, transpose_a, transpose_b, memory_config, dtype, compute_kernel_config, core_grid)
