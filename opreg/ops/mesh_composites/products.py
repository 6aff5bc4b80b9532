"""A collective and a matmul in one call. A card overlaps the two; here one follows the other."""

from __future__ import annotations

from typing import Annotated, Any, TypedDict, Unpack

from opreg.api import Plan, cached_rule, launch_plan, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.basic import all_gather_plan, gathered, scattered
from opreg.ops.collectives.groups import Groups, Member, linked_groups, result_spec
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores, Topology, register_collective
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.mesh_composites.decode import llama_reduce_scatter
from opreg.ops.products import linear, matmul
from opreg.ops.products.matmul import product_shape
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules import checks
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.members import Default, spelled_out
from opreg.ops.rules.moves import joined
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    CoreCoord,
    CoreGrid,
    DataType,
    Held,
    MemoryConfig,
    PlacementShard,
    Shards,
    Tensor,
    TensorSpec,
    Tile,
)
from opreg.tensor.cores import as_core


class MatmulKeywords(TypedDict, total=False):
    """What a fused op hands on to its matmul."""

    memory_config_mm: MemoryConfig | None
    transpose_a: Annotated[bool, Default(False)]
    transpose_b: Annotated[bool, Default(False)]
    dtype: DataType | None
    program_config: ProgramConfig | None
    activation: ActivationLike
    compute_kernel_config: DeviceComputeKernelConfig | None
    core_grid: CoreGrid | None


def _for_matmul(x: Tensor, memory_config_mm: MemoryConfig | None = None, **others: Any) -> dict[str, Any]:
    return {"memory_config": memory_config_mm or x.memory_config(), **others}


@register_collective("ttnn.experimental.all_gather_matmul_async", writes="persistent_output_buffer")
def all_gather_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_output_buffer: Tensor | None = None,
    dim: int = 3,
    multi_device_global_semaphore: Semaphores = None,
    all_gather_core_grid_offset: CoreCoord | tuple[int, int] = (0, 0),
    *,
    bias: Tensor | None = None,
    num_links: int | None = 1,
    memory_config_ag: MemoryConfig | None = None,
    topology: Topology | None = Topology.Ring,
    barrier_semaphore: GlobalSemaphore | None = None,
    subdevice_id: SubDeviceId | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    **keywords: Unpack[MatmulKeywords],
) -> list[Tensor]:
    """The result of `all_gather_async` over the whole mesh, and `ttnn.linear` of that.

    The core offset is a speed hint, like those of the two ops.
    """
    as_core(all_gather_core_grid_offset)
    whole = gathered(input_tensor, dim, linked_groups(input_tensor, None), memory_config_ag, persistent_output_buffer)
    product = linear(whole, weight_tensor, bias=bias, **_for_matmul(input_tensor, **keywords))
    return [whole, product]


@register_collective("ttnn.experimental.matmul_reduce_scatter_async", writes="persistent_output_buffer")
def matmul_reduce_scatter_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_intermediate_buffer: Tensor,
    persistent_output_buffer: Tensor,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    reduce_scatter_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    barrier_semaphore: GlobalSemaphore | None = None,
    bias: Tensor | None = None,
    num_links: int | None = None,
    memory_config_rs: MemoryConfig | None = None,
    intermediate_memory_config_rs: MemoryConfig | None = None,
    topology: Topology | None = Topology.Ring,
    subdevice_id: SubDeviceId | None = None,
    **keywords: Unpack[MatmulKeywords],
) -> list[Tensor]:
    """The result of `ttnn.linear`, and `ttnn.reduce_scatter` of that over the whole mesh, in the output buffer.

    Semaphores, the intermediate buffer and the core offset are speed hints, like those of the two ops.
    """
    as_core(reduce_scatter_core_grid_offset)
    product = linear(input_tensor, weight_tensor, bias=bias, **_for_matmul(input_tensor, **keywords))
    return [product, scattered(product, dim, linked_groups(product, None), memory_config_rs, persistent_output_buffer)]


@register_operation("ttnn.experimental.llama_rs_matmul", pure=True, writes="optional_output_tensor")
@spelled_out
def llama_rs_matmul(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    cluster_axis: int,
    mesh_device: MeshDevice,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    *,
    second_weight_tensor: Tensor | None = None,
    rs_tensor: Tensor | None = None,
    topology: Topology | None = Topology.Linear,
    memory_config_rs: MemoryConfig | None = None,
    global_cb: GlobalCircularBuffer | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    use_noc1_only: bool = False,
    **keywords: Unpack[MatmulKeywords],
) -> list[Tensor]:
    """The input's product with each weight, and then `llama_reduce_scatter` of `rs_tensor` or of the first product.

    It takes either `rs_tensor` or `second_weight_tensor`. The speed hints are those of the two ops.
    """
    if (rs_tensor is None) == (second_weight_tensor is None):
        raise OpError(
            f"it takes either rs_tensor or second_weight_tensor, got {'neither' if rs_tensor is None else 'both'}"
        )
    options = _for_matmul(input_tensor, **keywords, output_tile=output_tile, global_cb=global_cb)
    products = [
        matmul(input_tensor, weight, optional_output_tensor=out, **options)
        for weight, out in [(weight_tensor, optional_output_tensor), (second_weight_tensor, None)]
        if weight is not None
    ]
    part = llama_reduce_scatter(
        products[0] if rs_tensor is None else rs_tensor, intermediate_packet_buffer, dim, cross_device_semaphore,
        subdevice_id, cluster_axis, mesh_device, num_links=num_links, memory_config=memory_config_rs,
        topology=topology, use_noc1_only=use_noc1_only,
    )  # fmt: skip
    return [*products, part]


@cached_rule
def ring_product_plan(
    x: TensorSpec,
    b: TensorSpec,
    groups: Groups,
    dim: int,
    memory_config: MemoryConfig | None,
    dtype: DataType | None,
    program_config: ProgramConfig | None,
    compute_kernel_config: DeviceComputeKernelConfig | None,
) -> Plan:
    """The gathered `x` times `b`. The config is of a ring of cores that each hold all of it, as no matmul's is."""
    a, axis = all_gather_plan(x, groups, dim, DRAM_MEMORY_CONFIG, False, 1).specs, checks.axis(dim, len(x.dims))
    checks.hint("program_config", program_config, ProgramConfig)
    spec = result_spec(x, memory_config, shape=product_shape(a.dims, b.dims), dtype=dtype)
    fidelity = MathFidelity.HiFi2 if program_config is None else MathFidelity.LoFi
    arithmetic = card_arithmetic(compute_kernel_config, a.dtype, b.dtype, fidelity)
    activation = fused_activation(getattr(program_config, "fused_activation", None))

    def multiply(member: Member, parts: Shards, weights: Shards) -> Held:
        whole = joined(member.peers(parts), axis, a.dims, a.dtype)
        return arithmetic.linear(whole, weights[member.coord], None, activation, spec.dtype)

    kernel = groups.per_member(multiply, PlacementShard(len(spec.dims) - 1))
    return Plan(spec, kernel, "product", rounded=True, packed=True)


@register_collective("ttnn.experimental.llama_all_gather_matmul_async", writes=())
def llama_all_gather_matmul_async(
    input_tensor0: Tensor,
    input_tensor1: Tensor,
    intermediate_tensor: Tensor,
    dim: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    multi_device_global_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = None,
    ag_memory_config: MemoryConfig | None = None,
    mm_memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    program_config: ProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
    global_cb: GlobalCircularBuffer | None = None,
) -> Tensor:
    """`ttnn.matmul` of the gathered `input_tensor0` and `input_tensor1`. With a config the default is LoFi.

    The semaphore, `intermediate_tensor`, `ag_memory_config`, `global_cb` and the config's blocks are speed hints.
    """
    x, weight = input_tensor0, input_tensor1
    checks.hint("global_cb", global_cb, GlobalCircularBuffer)
    groups = linked_groups(x, cluster_axis, weight, alone=True)
    options = mm_memory_config, dtype, program_config, compute_kernel_config
    return launch_plan(ring_product_plan(x.spec, weight.spec, groups, dim, *options), [x, weight])
