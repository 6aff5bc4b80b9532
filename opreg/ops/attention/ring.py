"""Attention over a sequence that is divided among a ring of devices: each gathers the keys for its own queries.

The persistent buffers take the gathered keys and values, if they have that shape. Each op's last result is the card's
scratch space for running sums, and reads as zeros. The keywords about semaphores, links, workers and cores are speed
hints, as is `topology`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Required, TypedDict, Unpack

from opreg.api import card_limit, device_of, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.attention.operands import HEADS
from opreg.ops.attention.ring_work import Numbers, Ring, attend_in_ring
from opreg.ops.attention.scores import Options, SDPAProgramConfig
from opreg.ops.attention.variants import check_joint_strategy
from opreg.ops.collectives.basic import gathered
from opreg.ops.collectives.groups import linked_groups
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Topology, check_hints
from opreg.ops.rules import checks
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import Default, spelled_out
from opreg.tensor import DRAM_MEMORY_CONFIG, CoreCoord, PlacementShard, Tensor
from opreg.tensor.cores import as_core

__all__ = ["exp_ring_joint_scaled_dot_product_attention", "ring_joint_scaled_dot_product_attention", "ring_mla"]


class RingKeywords(TypedDict, total=False):
    program_config: Required[SDPAProgramConfig]
    scale: float | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    dim: Required[int]
    multi_device_global_semaphore: Required[Sequence[GlobalSemaphore]]
    num_links: Required[int]
    mesh_device: Required[MeshDevice]
    topology: Required[Topology]
    subdevice_id: SubDeviceId | None


class CacheKeywords(RingKeywords, total=False):
    """For the ops whose queries may be one chunk of a cache."""

    ccl_core_grid_offset: Required[CoreCoord]
    use_column_major_ccl: Annotated[bool, Default(False)]
    is_balanced: Annotated[bool, Default(False)]
    kv_cache_batch_idx: int | None
    kv_actual_isl: int | None
    slot_id: Tensor | None
    kv_actual_isl_tensor: Tensor | None
    kv_cache_num_layers: int | None
    kv_cache_layer_idx: int | None
    kv_valid_end_tensor: Tensor | None


def _options(given: RingKeywords, **own: Any) -> Options:
    return Options(given["scale"], given["program_config"], given["compute_kernel_config"], **own)


def _ring(q: Tensor, cluster_axis: int | None, given: RingKeywords) -> Ring:
    if checks.axis(dim := given["dim"], 4) != 2:
        raise OpError(f"dim is {dim}, and must be that of the sequence, 2")
    route = "mesh_device", "subdevice_id", "topology", "num_links", "multi_device_global_semaphore"
    check_hints(q, **{name: value for name, value in given.items() if name in route})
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
    return gathered(part, 2, linked_groups(part, ring.axis, alone=True), DRAM_MEMORY_CONFIG, out)


def _joint(strategy: str, q: Tensor | None, k: Tensor | None, v: Tensor | None) -> list[Tensor]:
    check_joint_strategy(strategy)
    if len(given := [each for each in (q, k, v) if each is not None]) not in (0, 3):
        raise OpError("joint_tensor_q, joint_tensor_k and joint_tensor_v go together, and not all are given")
    return given


def _cache_numbers(logical_n: int | Tensor, logical_l: int | Tensor, given: CacheKeywords) -> Numbers:
    """The lengths, and what places a chunk of queries in a cache."""
    as_core(given["ccl_core_grid_offset"])
    checks.hint("use_column_major_ccl", given["use_column_major_ccl"], bool)
    listed = given["kv_cache_batch_idx"], given["kv_actual_isl"]
    held = given["slot_id"], given["kv_actual_isl_tensor"]
    if (held[0] is None) != (held[1] is None) or (held[0] is not None and listed != (None, None)):
        raise OpError("slot_id and kv_actual_isl_tensor go together, in place of kv_cache_batch_idx and kv_actual_isl")
    layers = 1 if given["kv_cache_num_layers"] is None else given["kv_cache_num_layers"]
    if not 0 <= (layer := given["kv_cache_layer_idx"] or 0) < layers:
        raise OpError(f"kv_cache_layer_idx is {layer}, and must be below kv_cache_num_layers, {layers}")
    user, start = listed if held[0] is None else held
    return Numbers(logical_n, logical_l, user, start, given["kv_valid_end_tensor"], int(layers), int(layer))


@register_operation(
    "ttnn.transformer.ring_joint_scaled_dot_product_attention",
    pure=True,
    writes=[f"persistent_output_buffer_{name}" for name in ("k", "v", "joint_k", "joint_v")],
)
@spelled_out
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
    cluster_axis: int,
    is_causal: bool = False,
    is_cross: bool = False,
    attention_sink: Tensor | None = None,
    sliding_window_size: int | None = None,
    circular_kv_cache: bool = False,
    persistent_output_buffer_joint_k: Tensor | None = None,
    persistent_output_buffer_joint_v: Tensor | None = None,
    **keywords: Unpack[CacheKeywords],
) -> tuple[Tensor, Tensor, Tensor]:
    """Joint attention whose first sequence, of `logical_n` tokens, is divided along `cluster_axis`.

    The joint sequence is whole on each device, unless `logical_l` is longer than it. With `is_balanced`, a device has
    the parts that are equally far from each end. Causal queries that are fewer than the keys are the latest chunk of a
    cache, to which each chunk gave every device an equal run; `kv_actual_isl` says where they begin, and
    `kv_cache_batch_idx` whose cache it is. The results are those of the two sequences, and scratch space.
    """
    ring, numbers = _ring(input_tensor_q, cluster_axis, keywords), _cache_numbers(logical_n, logical_l, keywords)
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
    options = _options(keywords, is_causal=is_causal, window=sliding_window_size)
    ring = ring._replace(is_balanced=keywords["is_balanced"], is_circular=circular_kv_cache)
    return attend_in_ring(ring, [input_tensor_q, k, v, *joint], numbers, options, attention_sink)


@register_operation(
    "ttnn.transformer.exp_ring_joint_scaled_dot_product_attention",
    pure=True,
    writes=["persistent_output_buffer_k", "persistent_output_buffer_v"],
)
@spelled_out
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
    cluster_axis: int,
    num_workers_per_link: int = 1,
    num_buffers_per_channel: int = 8,
    **keywords: Unpack[RingKeywords],
) -> tuple[Tensor, Tensor, Tensor]:
    """`ring_joint_scaled_dot_product_attention`, never causal, which a card runs in another way."""
    checks.check_count("num_workers_per_link", num_workers_per_link)
    checks.check_count("num_buffers_per_channel", num_buffers_per_channel)
    ring = _ring(input_tensor_q, cluster_axis, keywords)
    joint = _joint(joint_strategy, joint_tensor_q, joint_tensor_k, joint_tensor_v)
    k = _gathered(ring, input_tensor_k, persistent_output_buffer_k)
    v = _gathered(ring, input_tensor_v, persistent_output_buffer_v)
    return attend_in_ring(ring, [input_tensor_q, k, v, *joint], Numbers(logical_n), _options(keywords, is_causal=False))


@register_operation("ttnn.transformer.ring_mla", pure=True, writes="persistent_output_buffer_kv")
@spelled_out
def ring_mla(
    input_tensor_q: Tensor,
    input_tensor_kv: Tensor,
    *,
    persistent_output_buffer_kv: Tensor,
    head_dim_v: int,
    logical_n: int,
    cluster_axis: int | None,
    **keywords: Unpack[CacheKeywords],
) -> tuple[Tensor, Tensor]:
    """Causal `ring_joint_scaled_dot_product_attention` in which a value is the first `head_dim_v` columns of its key.

    With no `cluster_axis` the ring is the whole mesh, and the queries may be divided among its rows alone.
    """
    ring, numbers = _ring(input_tensor_q, cluster_axis, keywords), _cache_numbers(logical_n, 0, keywords)
    kv = _gathered(ring, input_tensor_kv, persistent_output_buffer_kv)
    ring, options = ring._replace(is_balanced=keywords["is_balanced"]), _options(keywords, value_size=head_dim_v)
    result, _, scratch = attend_in_ring(ring, [input_tensor_q, kv, kv], numbers, options)
    return result, scratch
