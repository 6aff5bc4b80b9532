"""Mixture-of-experts layers: carrying tokens to the devices that hold their experts, and back.

An expert mapping is [1, 1, experts, devices], and is not zero where the device, counted in row order, has the expert.
Tokens are counted through the batch and then the sequence. The keywords about links and sub-devices are speed hints.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.collectives.basic import CollectiveKeywords, into_buffer
from opreg.ops.collectives.groups import Groups, Member, groups_of, linked_groups, result_spec, total
from opreg.ops.devices.fabric import Topology, check_hints, register_collective
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import check_count
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    PlacementShard,
    Shards,
    Tensor,
    TensorSpec,
)


def _operand_dims(name: str, spec: TensorSpec, dtype: DataType, *axes: str) -> Dims:
    """The shape of a row-major operand that has these axes."""
    checks.require_rank(name, spec, *axes)
    checks.require_values(name, spec)
    checks.require_row_major(name, spec, dtype)
    return spec.dims


class _Mapping(NamedTuple):
    """How to read an expert mapping."""

    experts: int
    numbers: dict[MeshCoordinate, int]

    @staticmethod
    def of(spec: TensorSpec, groups: Groups) -> _Mapping:
        coords = groups.spread.mesh_shape.coordinates()
        experts = _operand_dims("expert_mapping_tensor", spec, DataType.UINT16, "1", "1", "experts", "devices")[2]
        checks.require_shape("expert_mapping_tensor", spec, 1, 1, experts, len(coords))
        return _Mapping(experts, {coord: number for number, coord in enumerate(coords)})

    @property
    def per_device(self) -> int:
        if self.experts % len(self.numbers):
            raise OpError(f"{len(self.numbers)} devices cannot share {self.experts} experts equally")
        return self.experts // len(self.numbers)

    def holds(self, table: Array, coord: MeshCoordinate) -> Array:
        """For each expert, whether the device has it."""
        return np.asarray(table[0, 0, :, self.numbers[coord]] != 0)

    def matches(self, table: Array, coord: MeshCoordinate, chosen: Array) -> tuple[Array, Array]:
        """The device's experts, and for each token, each of those and each choice, whether the two are the same."""
        local = np.flatnonzero(self.holds(table, coord))
        if len(local) > self.per_device:
            raise OpError(f"device {tuple(coord)} is given {len(local)} experts, and its share is {self.per_device}")
        return local, _rows(chosen)[:, None, :] == local[:, None]


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _interleaved(like: TensorSpec, memory_config: MemoryConfig | None, shape: Sequence[int]) -> TensorSpec:
    spec = result_spec(like, memory_config, shape=shape)
    checks.require_interleaved("the result", spec)
    return spec


def _metadata_dims(spec: TensorSpec) -> Dims:
    return _operand_dims("expert_metadata_tensor", spec, DataType.UINT16, "1", "batch", "sequence", "choices")[1:]


def _token_dim(name: str, dim: int | None) -> int:
    if dim not in (None, 1, 2):
        raise OpError(f"{name} must be 1 for the batch or 2 for the sequence, got {dim}")
    return dim or 1


@cached_rule
def dispatch_plan(
    x: TensorSpec, indices: TensorSpec, table: TensorSpec, groups: Groups, dim: int | None, config: MemoryConfig | None
) -> Plan[list[TensorSpec]]:
    batch, _, sequence, hidden = _operand_dims("input_tensor", x, DataType.BFLOAT16, "batch", "1", "sequence", "hidden")
    choices = _operand_dims("expert_indices_tensor", indices, DataType.UINT16, "batch", "1", "sequence", "choices")[3]
    checks.require_shape("expert_indices_tensor", indices, batch, 1, sequence, choices)
    mapping, tokens = _Mapping.of(table, groups), [1, batch, sequence]
    tokens[_token_dim("output_concat_dim", dim)] *= groups.size

    def receive(member: Member, rows: Shards, chosen: Shards, tables: Shards) -> list[Array]:
        joined = np.concatenate(member.peers(chosen))
        if joined.max() >= mapping.experts:
            raise OpError(f"expert_indices_tensor has {joined.max()}, and there are {mapping.experts} experts")
        sent = [mapping.holds(tables[peer], member.coord)[chosen[peer]].any(-1, keepdims=True) for peer in member.line]
        received = np.where(np.concatenate(sent), np.concatenate(member.peers(rows)), 0)
        return [received.reshape(*tokens, hidden), joined.reshape(*tokens, choices)]

    spec = _interleaved(x, config, [*tokens, hidden])
    specs = [spec, spec.replace(shape=[*tokens, choices], dtype=indices.dtype)]
    return Plan(specs, groups.per_member(receive, PlacementShard(0)), "collective")


@register_collective("ttnn.all_to_all_dispatch", writes="output_tensors")
def all_to_all_dispatch(
    input_tensor: Tensor,
    expert_indices_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    output_tensors: Sequence[Tensor] | None = None,
    topology: Topology | None = None,
    output_concat_dim: int | None = 1,
    **keywords: Unpack[CollectiveKeywords],
) -> list[Tensor]:
    """Send each token of [batch, 1, sequence, hidden] to the devices of its group that hold an expert that it chose.

    A device gets a row for every token of the group, as [1, batch, sequence, hidden] grown along `output_concat_dim`,
    and all their expert indices likewise. The rows of other tokens are zeros, and on a card anything.
    """
    x, indices, table = inputs = input_tensor, expert_indices_tensor, expert_mapping_tensor
    checks.hint("output_tensors", output_tensors, Sequence)
    groups = linked_groups(x, keywords["cluster_axis"], indices, table, *(output_tensors or ()), alone=True)
    plan = dispatch_plan(x.spec, indices.spec, table.spec, groups, output_concat_dim, keywords["memory_config"])
    return launch_plan(plan, inputs, out=output_tensors)


@cached_rule
def combine_plan(
    x: TensorSpec,
    metadata: TensorSpec,
    table: TensorSpec,
    groups: Groups,
    local_reduce: bool,
    dim: int | None,
    memory_config: MemoryConfig | None,
) -> Plan:
    if groups.axis is None:
        card_limit("cluster_axis is None, and the card needs one")
    mapping, (batch, sequence, choices) = _Mapping.of(table, groups), _metadata_dims(metadata)
    local, *outer, hidden = _operand_dims(
        "input_tensor", x, DataType.BFLOAT16, "experts", "batch", "sequence", "hidden"
    )
    expected = 1 if local_reduce else mapping.per_device
    if (local, math.prod(outer)) != (expected, batch * sequence):
        raise OpError(f"input_tensor has shape {list(x.dims)}, and must be {[expected, batch, sequence, hidden]}")
    shape, axis = [choices, batch, sequence, hidden], _token_dim("output_shard_dim", dim)
    shape[axis] = groups.share(shape[axis], axis)
    count = shape[1] * shape[2]

    def receive(member: Member, rows: Shards, chosen: Shards, tables: Shards, before: Shards | None) -> Array:
        result = before[member.coord].copy() if before else np.zeros(shape, rows[member.coord].dtype)
        own = slice(member.place * count, (member.place + 1) * count)
        for peer in member.line:
            _, same = mapping.matches(tables[peer], peer, _rows(chosen[peer])[own])
            wanted = same.any(-1)
            token, expert = np.nonzero(wanted & (wanted.cumsum(-1) == 1) if local_reduce else wanted)
            sent = rows[peer].reshape(local, -1, hidden)[:, own][0 if local_reduce else expert, token]
            result.reshape(choices, count, hidden)[same[token, expert].argmax(-1), token] = sent
        return result

    return Plan(_interleaved(x, memory_config, shape), groups.per_member(receive, PlacementShard(axis)), "collective")


@register_collective("ttnn.all_to_all_combine", writes="output_tensor")
def all_to_all_combine(
    input_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    local_reduce: bool = False,
    output_shard_dim: int | None = 1,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    **keywords: Unpack[CollectiveKeywords],
) -> Tensor:
    """Return each expert's rows, of [local experts, batch, sequence, hidden], to the devices that the tokens came from.

    A device gets [choices, batch, sequence, hidden] for its own share along `output_shard_dim`. With `local_reduce` a
    device has one row for each token, which goes in the place of the first of its experts that the token chose.
    Rows that nothing is sent to keep what `output_tensor` has, or are zeros.
    """
    x, metadata, table = input_tensor, expert_metadata_tensor, expert_mapping_tensor
    config = keywords["memory_config"]
    groups = linked_groups(x, keywords["cluster_axis"], metadata, table, output_tensor, alone=True)
    plan = combine_plan(x.spec, metadata.spec, table.spec, groups, local_reduce, output_shard_dim, config)
    return launch_plan(plan, [x, metadata, table, output_tensor], out=output_tensor)


@cached_rule
def token_remap_plan(
    topk: TensorSpec, table: TensorSpec, metadata: TensorSpec, groups: Groups, block: int, config: MemoryConfig | None
) -> Plan[list[TensorSpec]]:
    check_count("reduction_size", block)
    mapping, (batch, sequence, _) = _Mapping.of(table, groups), _metadata_dims(metadata)
    checks.require_shape("topk_tensor", topk, 1, batch, sequence, mapping.experts)
    checks.require_layout("topk_tensor", topk, Layout.ROW_MAJOR)
    width, blocks = mapping.per_device, batch * sequence // block
    spec = placement.output_spec(topk, config or DRAM_MEMORY_CONFIG, shape=[1, batch, sequence, width])

    def remap(member: Member, scores: Shards, tables: Shards, chosen: Shards) -> list[Array]:
        local, same = mapping.matches(tables[member.coord], member.coord, chosen[member.coord])
        spare = (0, 0), (0, width - len(local))
        wanted, kept = np.pad(same.any(-1), spare), np.pad(_rows(scores[member.coord])[:, local], spare)
        in_blocks = wanted[: blocks * block].reshape(1, 1, blocks, block, width)
        return [np.where(wanted, kept, 0).reshape(spec.dims), np.asarray(in_blocks.any(3), np.uint16)]

    specs = [spec, spec.replace(shape=[1, 1, blocks, width], dtype=DataType.UINT16)]
    return Plan(specs, groups.per_member(remap, PlacementShard(0)), "move")


@register_operation(
    "ttnn.moe_expert_token_remap",
    pure=True,
    writes=("optional_output_mapping_tensor", "optional_output_reduced_tensor"),
)
def moe_expert_token_remap(
    topk_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_mapping_tensor: Tensor | None = None,
    optional_output_reduced_tensor: Tensor | None = None,
    reduction_size: int = 16,
) -> list[Tensor]:
    """Each token's scores for this device's experts, zero where it did not choose one; and a sparsity for matmuls.

    The second is [1, 1, blocks, local experts], and is 1 where a token of the block chose the expert. A block has
    `reduction_size` tokens, and as in TT-NN a last one with fewer is left out. Both go to DRAM unless told.
    """
    topk, table, metadata = inputs = topk_tensor, expert_mapping_tensor, expert_metadata_tensor
    outs = optional_output_mapping_tensor, optional_output_reduced_tensor
    groups = groups_of(topk, None, table, metadata, *outs)
    plan = token_remap_plan(topk.spec, table.spec, metadata.spec, groups, reduction_size, memory_config)
    return launch_plan(plan, inputs, out=outs)


@cached_rule
def routing_remap_plan(x: TensorSpec, groups: Groups, nonzero: int, devices: int, config: MemoryConfig | None) -> Plan:
    check_count("expert_parallel_size", devices)
    checks.require_layout("routing_weights_tensor", x, Layout.ROW_MAJOR)
    if x.dims[:-1] != (1,) or not 0 <= nonzero <= x.dims[1] or x.dims[1] % devices:
        raise OpError(
            f"routing_weights_tensor must be [1, experts], with {nonzero} experts or more that "
            f"{devices} devices can share equally; got shape {list(x.dims)}"
        )
    share = nonzero // devices

    def keep(arrays: list[Array]) -> list[Array]:
        ranks = [(weights != 0).cumsum() - 1 - place * share for place, weights in enumerate(arrays)]
        return [np.where((rank >= 0) & (rank < share), each, 0) for rank, each in zip(ranks, arrays, strict=True)]

    return Plan(placement.output_spec(x, config), groups.per_group(keep, PlacementShard(0)), "move")


@register_operation("ttnn.moe_routing_remap", pure=True, writes="optional_output_tensor")
def moe_routing_remap(
    routing_weights_tensor: Tensor,
    non_zero_weight_size: int,
    expert_parallel_size: int,
    cluster_axis: int,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """Share out the weights of [1, experts] that are not zero, in order, and make the rest zero on each device.

    Each place along `cluster_axis` keeps `non_zero_weight_size // expert_parallel_size` of them.
    """
    x, groups = routing_weights_tensor, groups_of(routing_weights_tensor, cluster_axis)
    plan = routing_remap_plan(x.spec, groups, non_zero_weight_size, expert_parallel_size, memory_config)
    return into_buffer(plan, x, optional_output_tensor)


@cached_rule
def scatter_parts_plan(parts: list[TensorSpec], groups: Groups, dim: int, memory_config: MemoryConfig) -> Plan:
    axis = len(parts[0].dims) - 1
    if len(parts) != groups.size or len(set(parts)) > 1:
        raise OpError(f"input_tensors must be {groups.size} tensors with one spec, got {', '.join(map(str, parts))}")
    if checks.axis(dim, axis + 1) != axis:
        raise OpError(f"dim must be the last dimension, got {dim}")
    kernel = groups.per_member(lambda member, *shards: total(member.peers(shards[member.place])), PlacementShard(axis))
    return Plan(placement.output_spec(parts[0], memory_config), kernel, "collective")


@register_operation("ttnn.experimental.deepseek_moe_reduce_scatter", pure=True, writes=())
def deepseek_moe_reduce_scatter(
    input_tensors: Sequence[Tensor],
    output_memory_config: MemoryConfig,
    dim: int,
    *,
    num_links: int | None = 4,
    topology: Topology | None = Topology.Ring,
    cluster_axis: int | None = None,
) -> Tensor:
    """`ttnn.reduce_scatter` of a tensor that comes already cut along its width, one part for each device of a group.

    `num_links` and `topology` are speed hints.
    """
    device_of(input_tensors)
    check_hints(input_tensors[0], topology=topology, num_links=num_links)
    groups = linked_groups(input_tensors[0], cluster_axis, *input_tensors)
    plan = scatter_parts_plan([each.spec for each in input_tensors], groups, dim, output_memory_config)
    return launch_plan(plan, input_tensors)
