"""Attention over a sequence that is divided among a ring of devices: each gathers the keys for its own queries.

The persistent buffers take the gathered keys and values, if they have that shape. Each op's last result is the card's
scratch space for running sums, and reads as zeros. The keywords about semaphores, links, workers and cores are speed
hints, as are `topology` and `program_config`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opreg.api import card_limit, device_of, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.attention.operands import HEADS
from opreg.ops.attention.ring_work import Numbers, Ring, attend_in_ring
from opreg.ops.attention.scores import Options, SDPAProgramConfig
from opreg.ops.attention.variants import check_joint_strategy
from opreg.ops.collectives import all_gather
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Topology, check_hints, check_semaphores
from opreg.ops.rules import checks
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DRAM_MEMORY_CONFIG, CoreCoord, PlacementShard, Tensor
from opreg.tensor.cores import as_core

__all__ = ["exp_ring_joint_scaled_dot_product_attention", "ring_joint_scaled_dot_product_attention", "ring_mla"]


def _ring(
    q: Tensor, dim: int, semaphores: Sequence[GlobalSemaphore], num_links: int, cluster_axis: int | None,
    mesh_device: MeshDevice, topology: Topology, subdevice_id: SubDeviceId | None,
) -> Ring:  # fmt: skip
    if checks.axis(dim, 4) != 2:
        raise OpError(f"dim is {dim}, and must be that of the sequence, 2")
    check_semaphores(multi_device_global_semaphore=semaphores)
    check_hints(q, subdevice_id, topology, num_links, mesh_device)
    mesh = tuple(device_of([q]).shape)
    if cluster_axis is not None:
        return Ring(mesh, checks.axis(cluster_axis, len(mesh), "cluster_axis"))
    divides = [isinstance(each, PlacementShard) and each.dim % 4 == 2 for each in q.tensor_topology().placements()]
    return Ring(mesh, None, mesh[1] if divides == [True, False] else 1)


def _gathered(ring: Ring, part: Tensor, buffer: Tensor | None) -> Tensor:
    """The keys or values of the whole ring, in `buffer` if that is made for them."""
    checks.hint("a persistent buffer", buffer, Tensor)
    checks.require_rank("a key or value input", part.spec, *HEADS)
    batch, heads, length, size = part.spec.dims
    whole = part.spec.replace(shape=(batch, heads, length * ring.size, size), memory_config=DRAM_MEMORY_CONFIG)
    out = buffer if buffer is not None and buffer.spec is whole else None
    return all_gather(part, 2, cluster_axis=ring.axis, memory_config=DRAM_MEMORY_CONFIG, output_tensor=out)


def _joint(strategy: str, q: Tensor | None, k: Tensor | None, v: Tensor | None) -> list[Tensor]:
    check_joint_strategy(strategy)
    if len(given := [each for each in (q, k, v) if each is not None]) not in (0, 3):
        raise OpError("joint_tensor_q, joint_tensor_k and joint_tensor_v go together, and not all are given")
    return given


def _cache_numbers(
    user: int | None, start: int | None, held_user: Tensor | None, held_start: Tensor | None,
    end: Tensor | None, layers: int | None, layer: int | None,
) -> tuple[Any, ...]:  # fmt: skip
    """The `Numbers` that place a chunk of queries in a cache."""
    if (held_user is None) != (held_start is None) or (held_user is not None and (user, start) != (None, None)):
        raise OpError("slot_id and kv_actual_isl_tensor go together, in place of kv_cache_batch_idx and kv_actual_isl")
    layers, layer = 1 if layers is None else layers, layer or 0
    if not 0 <= layer < layers:
        raise OpError(f"kv_cache_layer_idx is {layer}, and must be below kv_cache_num_layers, {layers}")
    return *((user, start) if held_user is None else (held_user, held_start)), end, int(layers), int(layer)


@register_operation(
    "ttnn.transformer.ring_joint_scaled_dot_product_attention",
    pure=True,
    writes=[f"persistent_output_buffer_{name}" for name in ("k", "v", "joint_k", "joint_v")],
)
def ring_joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor | None = None,
    joint_tensor_k: Tensor | None = None,
    joint_tensor_v: Tensor | None = None,
    *,
    persistent_output_buffer_k: Tensor,
    persistent_output_buffer_v: Tensor,
    joint_strategy: str,
    logical_n: int | Tensor,
    logical_l: int | Tensor = 0,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
    ccl_core_grid_offset: CoreCoord,
    use_column_major_ccl: bool = False,
    is_causal: bool = False,
    is_balanced: bool = False,
    is_cross: bool = False,
    kv_cache_batch_idx: int | None = None,
    kv_actual_isl: int | None = None,
    attention_sink: Tensor | None = None,
    sliding_window_size: int | None = None,
    circular_kv_cache: bool = False,
    persistent_output_buffer_joint_k: Tensor | None = None,
    persistent_output_buffer_joint_v: Tensor | None = None,
    slot_id: Tensor | None = None,
    kv_actual_isl_tensor: Tensor | None = None,
    kv_cache_num_layers: int | None = None,
    kv_cache_layer_idx: int | None = None,
    kv_valid_end_tensor: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Joint attention whose first sequence, of `logical_n` tokens, is divided along `cluster_axis`.

    The joint sequence is whole on each device, unless `logical_l` is longer than it. With `is_balanced`, a device has
    the parts that are equally far from each end. Causal queries that are fewer than the keys are the latest chunk of a
    cache, to which each chunk gave every device an equal run; `kv_actual_isl` says where they begin, and
    `kv_cache_batch_idx` whose cache it is. The results are those of the two sequences, and scratch space.
    """
    as_core(ccl_core_grid_offset)
    checks.hint("use_column_major_ccl", use_column_major_ccl, bool)
    ring = _ring(
        input_tensor_q, dim, multi_device_global_semaphore, num_links, cluster_axis, mesh_device, topology, subdevice_id
    )
    joint = _joint(joint_strategy, joint_tensor_q, joint_tensor_k, joint_tensor_v)
    if is_cross and is_causal:
        raise OpError("is_cross and is_causal are both True; cross-attention is not causal")
    if not (is_cross or is_causal) and input_tensor_q.shape[-2] != input_tensor_k.shape[-2]:
        card_limit("the queries and keys differ in length; the card then needs is_causal or is_cross")
    if isinstance(logical_l, Tensor) or (joint and logical_l > joint[0].shape[-2]):
        buffers = persistent_output_buffer_joint_k, persistent_output_buffer_joint_v
        joint[1:] = (_gathered(ring, *each) for each in zip(joint[1:], buffers, strict=False))
    k = _gathered(ring, input_tensor_k, persistent_output_buffer_k)
    v = _gathered(ring, input_tensor_v, persistent_output_buffer_v)
    place = kv_cache_batch_idx, kv_actual_isl, slot_id, kv_actual_isl_tensor, kv_valid_end_tensor
    numbers = Numbers(logical_n, logical_l, *_cache_numbers(*place, kv_cache_num_layers, kv_cache_layer_idx))
    options = Options(scale, program_config, compute_kernel_config, None, is_causal, sliding_window_size)
    ring = ring._replace(is_balanced=is_balanced, is_circular=circular_kv_cache)
    return attend_in_ring(ring, [input_tensor_q, k, v, *joint], numbers, options, attention_sink)


@register_operation(
    "ttnn.transformer.exp_ring_joint_scaled_dot_product_attention",
    pure=True,
    writes=["persistent_output_buffer_k", "persistent_output_buffer_v"],
)
def exp_ring_joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor | None = None,
    joint_tensor_k: Tensor | None = None,
    joint_tensor_v: Tensor | None = None,
    *,
    persistent_output_buffer_k: Tensor,
    persistent_output_buffer_v: Tensor,
    joint_strategy: str,
    logical_n: int | Tensor,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
    num_workers_per_link: int = 1,
    num_buffers_per_channel: int = 8,
) -> tuple[Tensor, Tensor, Tensor]:
    """`ring_joint_scaled_dot_product_attention`, never causal, which a card runs in another way."""
    checks.check_count("num_workers_per_link", num_workers_per_link)
    checks.check_count("num_buffers_per_channel", num_buffers_per_channel)
    ring = _ring(
        input_tensor_q, dim, multi_device_global_semaphore, num_links, cluster_axis, mesh_device, topology, subdevice_id
    )
    joint = _joint(joint_strategy, joint_tensor_q, joint_tensor_k, joint_tensor_v)
    k = _gathered(ring, input_tensor_k, persistent_output_buffer_k)
    v = _gathered(ring, input_tensor_v, persistent_output_buffer_v)
    options = Options(scale, program_config, compute_kernel_config, is_causal=False)
    return attend_in_ring(ring, [input_tensor_q, k, v, *joint], Numbers(logical_n), options)


@register_operation("ttnn.transformer.ring_mla", pure=True, writes="persistent_output_buffer_kv")
def ring_mla(
    input_tensor_q: Tensor,
    input_tensor_kv: Tensor,
    *,
    persistent_output_buffer_kv: Tensor,
    head_dim_v: int,
    logical_n: int,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    cluster_axis: int | None,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
    ccl_core_grid_offset: CoreCoord,
    use_column_major_ccl: bool = False,
    is_balanced: bool = False,
    kv_cache_batch_idx: int | None = None,
    kv_actual_isl: int | None = None,
    slot_id: Tensor | None = None,
    kv_actual_isl_tensor: Tensor | None = None,
    kv_cache_num_layers: int | None = None,
    kv_cache_layer_idx: int | None = None,
    kv_valid_end_tensor: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Causal `ring_joint_scaled_dot_product_attention` in which a value is the first `head_dim_v` columns of its key.

    With no `cluster_axis` the ring is the whole mesh, and the queries may be divided among its rows alone.
    """
    as_core(ccl_core_grid_offset)
    checks.hint("use_column_major_ccl", use_column_major_ccl, bool)
    ring = _ring(
        input_tensor_q, dim, multi_device_global_semaphore, num_links, cluster_axis, mesh_device, topology, subdevice_id
    )
    kv = _gathered(ring, input_tensor_kv, persistent_output_buffer_kv)
    place = kv_cache_batch_idx, kv_actual_isl, slot_id, kv_actual_isl_tensor, kv_valid_end_tensor
    numbers = Numbers(logical_n, 0, *_cache_numbers(*place, kv_cache_num_layers, kv_cache_layer_idx))
    options = Options(scale, program_config, compute_kernel_config, value_size=head_dim_v)
    ring = ring._replace(is_balanced=is_balanced)
    result, _, scratch = attend_in_ring(ring, [input_tensor_q, kv, kv], numbers, options)
    return result, scratch
