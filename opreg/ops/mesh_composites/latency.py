"""Collectives for one token's activations, which a card runs along short fixed routes.

A card takes only the shapes and meshes of the model that each was written for. Any are computed here.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import Plan, cached_rule, card_warning, device_of, launch_plan
from opreg.device import Chip, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.basic import broadcast_plan, into_buffer
from opreg.ops.collectives.groups import Groups, Member, group_around, linked_groups, total
from opreg.ops.devices.fabric import Topology, register_collective
from opreg.ops.rules import checks
from opreg.ops.rules.checks import spec_of
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    CoreCoord,
    CoreRange,
    CoreRangeSet,
    MemoryConfig,
    PlacementReplicate,
    Shards,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
)
from opreg.tensor.cores import as_core


@cached_rule
def reduce_to_root_plan(
    specs: list[TensorSpec], group: Groups, root: Sequence[int], scale: float
) -> Plan[list[TensorSpec]]:
    values, sums, peaks = (list(spec.dims) for spec in specs)
    parts = sums[-1] // TILE_SIZE if sums and values else 0
    if not parts or sums != peaks or sums != [*values[:-1], parts * TILE_SIZE] or values[-1] % parts:
        raise OpError(
            "s and m must have the rows of l, and one tile of columns for each equal part of its width; "
            f"got shapes {values}, {sums} and {peaks}"
        )

    def merge(*shards: Shards) -> list[Array]:
        weighted, sums, peaks = (np.stack(list(each.values())) for each in shards)
        peak = peaks.max(0)
        scales = np.exp((peaks - peak) * scale)
        denominator = (sums * scales).sum(0)
        shares = (scales / denominator)[..., ::TILE_SIZE].repeat(values[-1] // parts, -1)
        return [(weighted * shares).sum(0), denominator, peak]

    return Plan(specs, group.to_one(root, merge), "collective")


@register_collective("ttnn.reduce_to_root", writes=("output_tensor_l", "output_tensor_s", "output_tensor_m"))
def reduce_to_root(
    input_tensor_l: Tensor,
    input_tensor_s: Tensor,
    input_tensor_m: Tensor,
    root_coord: Sequence[int],
    *,
    scale_fp32: float = 1.0,
    topology: Topology | None = Topology.Linear,
    output_tensor_l: Tensor | None = None,
    output_tensor_s: Tensor | None = None,
    output_tensor_m: Tensor | None = None,
    intermediate_tensor: Tensor | None = None,
    input_mux_cores: Sequence[CoreCoord] | None = None,
) -> list[Tensor]:
    """Merge the devices' partial attention on the root: the output over its sum, that sum, and the largest score.

    Each device has weighted values `l`, sums of exponentials `s` and largest scores `m`. The first column in each tile
    of `s` and `m` goes with one equal part of the width of `l`. Other devices keep what the output tensors have, or
    hold zeros. `topology`, `intermediate_tensor` and `input_mux_cores` are speed hints.
    """
    for core in input_mux_cores or ():
        as_core(core)
    inputs, outs = [input_tensor_l, input_tensor_s, input_tensor_m], [output_tensor_l, output_tensor_s, output_tensor_m]
    group = group_around(root_coord, input_tensor_l, *outs)
    plan = reduce_to_root_plan(
        [each.spec for each in inputs], group, root_coord, checks.number(scale_fp32, "scale_fp32")
    )
    return launch_plan(plan, [*inputs, *outs], out=outs)


@cached_rule
def reduce_to_one_plan(x: TensorSpec, group: Groups, root: Sequence[int], chip: Chip) -> Plan[list[TensorSpec]]:
    last, orientation = CoreCoord(chip.grid.x - 1, chip.grid.y - 1), checks.shard_spec("input_tensor", x).orientation
    shard = ShardSpec(CoreRangeSet([CoreRange(last, last)]), x.padded_shape[-2:], orientation)
    spec = x.replace(memory_config=MemoryConfig(TensorMemoryLayout.WIDTH_SHARDED, BufferType.L1, shard))
    return Plan([spec], group.to_one(root, lambda shards: [total(list(shards.values()))]), "collective")


@register_collective("ttnn.experimental.deepseek_b1_reduce_to_one", writes="output_tensor")
def deepseek_b1_reduce_to_one(
    input_tensor: Tensor,
    root_coord: Sequence[int],
    exit_coord: Sequence[int],
    topology: Topology,
    *,
    output_tensor: Tensor | None = None,
    intermediate_tensors: Sequence[Tensor] | None = None,
) -> Tensor:
    """Give the root the sum of every device's tensor, by default on its last core.

    Other devices keep what `output_tensor` has, or hold zeros. The other arguments are speed hints.
    """
    x, device = input_tensor, device_of([input_tensor, *(intermediate_tensors or ())])
    device.get_device_id(exit_coord)
    plan = reduce_to_one_plan(x.spec, group_around(root_coord, x, output_tensor), root_coord, device.chip)
    return launch_plan(plan, [x, output_tensor], out=[output_tensor])[0]


@cached_rule
def residual_all_reduce_plan(x: TensorSpec, residual: TensorSpec | None, groups: Groups) -> Plan:
    checks.require_shape("residual_tensor", residual or x, *x.dims)
    if groups.size > 2:
        card_warning(f"the card runs this on groups of 2 devices, got {groups.size}")

    def add(member: Member, parts: Shards, added: Shards | None) -> Array:
        return total(member.peers(parts) + ([] if added is None else [added[member.coord]]))

    return Plan(x, groups.per_member(add, PlacementReplicate()), "collective")


@register_collective("ttnn.experimental.deepseek_minimal_all_reduce", writes="persistent_output_tensor")
def deepseek_minimal_all_reduce(
    input_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    intermediate_tensor: Tensor | None = None,
    residual_tensor: Tensor | None = None,
    persistent_output_tensor: Tensor | None = None,
    num_links: int | None = 2,
    topology: Topology | None = Topology.Linear,
) -> Tensor:
    """`ttnn.all_reduce`, plus each device's own `residual_tensor`. The scratch tensor and links are speed hints."""
    x, residual, out = input_tensor, residual_tensor, persistent_output_tensor
    plan = residual_all_reduce_plan(x.spec, spec_of(residual), linked_groups(x, cluster_axis, residual, out))
    return launch_plan(plan, [x, residual], out=out)


@register_collective("ttnn.experimental.deepseek_minimal_broadcast", writes="persistent_output_buffer")
def deepseek_minimal_broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = 1,
    topology: Topology | None = Topology.Linear,
    secondary_cluster_axis: int | None = None,
    persistent_output_buffer: Tensor | None = None,
) -> Tensor:
    """`ttnn.broadcast`, with its speed hints. With a `secondary_cluster_axis` the sender reaches the whole mesh."""
    if secondary_cluster_axis is not None and {cluster_axis, secondary_cluster_axis} != {0, 1}:
        raise OpError(f"the two cluster axes must be 0 and 1, got {cluster_axis} and {secondary_cluster_axis}")
    groups = linked_groups(input_tensor, cluster_axis if secondary_cluster_axis is None else None)
    plan = broadcast_plan(input_tensor.spec, groups, groups.place_of(sender_coord), memory_config)
    return into_buffer(plan, input_tensor, persistent_output_buffer)
