"""Collectives that move tiles in the order in which a matmul beside them takes or gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, TypedDict, Unpack

from opreg.api import Plan, cached_rule, launch_plan
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.asynchronous import scatter_arguments
from opreg.ops.collectives.basic import gathered, scattered
from opreg.ops.collectives.groups import linked_groups
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores, Topology, register_collective
from opreg.ops.products.minimal import MinimalKeywords, MinimalMatmulConfig, minimal_matmul, minimal_matmul_split
from opreg.ops.rules import checks
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import Default
from opreg.tensor import CoreCoord, DataType, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.cores import as_core


class RingKeywords(TypedDict, total=False):
    """The ring that a strided collective runs on. All but `cluster_axis` are speed hints."""

    cluster_axis: int | None
    num_links: Annotated[int | None, Default(1)]
    topology: Annotated[Topology | None, Default(Topology.Ring)]
    num_workers_per_link: int | None
    num_buffers_per_channel: int | None


@register_collective("ttnn.experimental.strided_all_gather_async", writes="persistent_output_buffer")
def strided_all_gather_async(
    input_tensor: Tensor,
    persistent_output_buffer: Tensor | None,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    *,
    memory_config: MemoryConfig | None = None,
    mm_cores_y: int | None = None,
    mm_block_ht: int | None = None,
    mm_block_wt: int | None = None,
    **keywords: Unpack[RingKeywords],
) -> Tensor:
    """`all_gather_async`. The `mm_` keywords are speed hints, like its own."""
    groups = linked_groups(input_tensor, keywords["cluster_axis"])
    return gathered(input_tensor, dim, groups, memory_config, persistent_output_buffer)


@register_collective("ttnn.experimental.strided_reduce_scatter_async", writes="persistent_output_buffers")
def strided_reduce_scatter_async(
    input_tensor: Tensor,
    persistent_output_buffers: Sequence[Tensor] | None = None,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    *,
    mm_block_ht: int,
    mm_block_wt: int,
    barrier_semaphore: GlobalSemaphore | None = None,
    memory_config: MemoryConfig | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    mm_cores_y: int | None = None,
    mm_N_full_block_wt: int | None = None,
    chunk_width_in_mm_blocks: int | None = None,
    **keywords: Unpack[RingKeywords],
) -> Tensor:
    """`reduce_scatter_minimal_async`. The keywords about a matmul's blocks and cores are speed hints, like its own."""
    axis, _, out = scatter_arguments(dim, persistent_output_buffers)
    return scattered(input_tensor, axis, linked_groups(input_tensor, keywords["cluster_axis"]), memory_config, out)


@cached_rule
def gate_plan(x: TensorSpec, base: TensorSpec | None, gate: TensorSpec | None) -> Plan:
    if base is None or gate is None:
        raise OpError("addcmul_input_tensor1 and addcmul_input_tensor2 go together, and only one is given")
    if base.dims[-2:] != x.dims[-2:] or gate.dims[-2:] not in (x.dims[-2:], (1, *x.dims[-1:])):
        raise OpError(
            f"the result has shape {list(x.dims)}; addcmul_input_tensor1 must be as large and "
            f"addcmul_input_tensor2 that or one row, got {list(base.dims)} and {list(gate.dims)}"
        )
    return Plan(x, lambda scalar, values, base, gate: (base + scalar * values * gate).reshape(x.dims), "map")


def _gated(x: Tensor, scalar: float | None, base: Tensor | None, gate: Tensor | None) -> Tensor:
    """`x`, overwritten with `base + scalar * x * gate` if those are given."""
    if base is None and gate is None:
        return x
    plan = gate_plan(x.spec, checks.spec_of(base), checks.spec_of(gate))
    return launch_plan(
        plan, [x, base, gate], out=x, args=[1.0 if scalar is None else checks.number(scalar, "the scalar")]
    )


@register_collective("ttnn.experimental.all_gather_minimal_matmul_async", writes="persistent_output_buffer")
def all_gather_minimal_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    *,
    multi_device_global_semaphore: Semaphores,
    scalar: float | None = None,
    addcmul_input_tensor1: Tensor | None = None,
    addcmul_input_tensor2: Tensor | None = None,
    topology: Topology | None = Topology.Ring,
    persistent_output_buffer: Tensor | None = None,
    num_links: int | None = 1,
    cluster_axis: int | None = None,
    barrier_semaphore: GlobalSemaphore | None = None,
    force_transpose: bool = True,
    num_workers_per_link: int = 1,
    num_buffers_per_channel: int = 1,
    chunks: int = 1,
    dim: int = -1,
    **keywords: Unpack[MinimalKeywords],
) -> list[Tensor]:
    """`minimal_matmul_split` of the input gathered along its last dimension.

    With the two `addcmul_` tensors each part becomes `tensor1 + scalar * part * tensor2`. The persistent buffer
    gets the gathered input. Semaphores, `force_transpose` and the keywords about links are speed hints.
    """
    whole = gathered(
        input_tensor, -1, linked_groups(input_tensor, cluster_axis, alone=True), None, persistent_output_buffer
    )
    parts = minimal_matmul_split(whole, weight_tensor, chunks=chunks, dim=dim, **keywords)
    return [_gated(part, scalar, addcmul_input_tensor1, addcmul_input_tensor2) for part in parts]


@register_collective("ttnn.experimental.strided_all_gather_minimal_matmul_async", writes="persistent_output_buffer")
def strided_all_gather_minimal_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_output_buffer: Tensor | None,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    strided_all_gather_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    memory_config_ag: MemoryConfig | None = None,
    bias: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config_mm: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    read_local_slice_from_input: bool | None = None,
    **keywords: Unpack[RingKeywords],
) -> list[Tensor]:
    """The result of `strided_all_gather_async`, and `minimal_matmul` of that.

    The core offset and `read_local_slice_from_input` are speed hints, like those of the two ops.
    """
    as_core(strided_all_gather_core_grid_offset)
    groups = linked_groups(input_tensor, keywords["cluster_axis"])
    whole = gathered(input_tensor, dim, groups, memory_config_ag, persistent_output_buffer)
    product = minimal_matmul(
        whole, weight_tensor, bias_tensor=bias, fused_activation=fused_activation, config=config,
        memory_config=memory_config_mm, compute_kernel_config=compute_kernel_config,
    )  # fmt: skip
    return [whole, product]


@register_collective(
    "ttnn.experimental.minimal_matmul_strided_reduce_scatter_async", writes="optional_rs_output_tensor"
)
def minimal_matmul_strided_reduce_scatter_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    reduce_scatter_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    compute_kernel_config: DeviceComputeKernelConfig | None,
    memory_config_mm: MemoryConfig | None = None,
    rs_output_mem_config: MemoryConfig | None = None,
    rs_intermediate_mem_config: MemoryConfig | None = None,
    bias: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    barrier_semaphore: GlobalSemaphore | None = None,
    using_persistent_buffers: bool = False,
    sub_device_id: SubDeviceId | None = None,
    chunk_width_in_mm_blocks: int | None = None,
    optional_rs_output_tensor: Tensor | None = None,
    fused_ternary_scalar: float | None = None,
    addcmul_input_tensor1: Tensor | None = None,
    addcmul_input_tensor2: Tensor | None = None,
    dtype: DataType | None = None,
    **keywords: Unpack[RingKeywords],
) -> list[Tensor]:
    """The result of `minimal_matmul`, and `ttnn.reduce_scatter` of that.

    With the two `addcmul_` tensors the second becomes `tensor1 + fused_ternary_scalar * slice * tensor2`. Semaphores,
    the core offset, `using_persistent_buffers` and the keywords about links, chunks and scratch are speed hints.
    """
    as_core(reduce_scatter_core_grid_offset)
    product = minimal_matmul(
        input_tensor, weight_tensor, bias_tensor=bias, fused_activation=fused_activation, config=config,
        memory_config=memory_config_mm, dtype=dtype, compute_kernel_config=compute_kernel_config,
    )  # fmt: skip
    config_out = rs_output_mem_config or input_tensor.memory_config()
    groups = linked_groups(product, keywords["cluster_axis"], alone=True)
    part = scattered(product, dim, groups, config_out, optional_rs_output_tensor)
    return [product, _gated(part, fused_ternary_scalar, addcmul_input_tensor1, addcmul_input_tensor2)]
